//! Discovers what every sandbox gets from the host, all of it read-only: the system, the toolchains, the registry
//! settings and the trusted certificates.

mod authority;
mod env;
mod etc;
mod mounts;
mod programs;
mod registries;
mod toolchains;
mod trust;

pub use self::{authority::Identity, etc::WRAPPERS, mounts::Host, registries::RegistrySettings};
pub(crate) use self::{
    mounts::FOLDER,
    registries::{YARN_REGISTRY, names_own_registry, node_headers},
};
