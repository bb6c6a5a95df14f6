//! Discovers what every sandbox gets from the host, all of it read-only: the system, the toolchains and the registry
//! settings.

mod env;
mod etc;
mod mounts;
mod registries;
mod toolchains;

pub(crate) use self::mounts::Symlink;
pub use self::{mounts::Host, registries::RegistrySettings};
