//! Reads where the host's package managers are set to get packages, and the logins that they have there.
//!
//! A sandbox gets settings that are written anew from an allow-list, so no credential reaches it. The logins go to the
//! gateway. The files are read directly, because asking the tools would add seconds to every run.

mod cargo;
mod conda;
mod go;
mod maven;
mod netrc;
mod npm;
mod pip;
mod rubygems;
mod settings;
#[cfg(test)]
mod tests;

pub(crate) use self::npm::{YARN_REGISTRY, names_own_registry, node_headers};
pub use self::settings::RegistrySettings;
use super::env::Env;

/// Reads the settings. `prefixes` are the parents of the folders on `PATH`, in their order.
pub(super) fn discover(env: &Env, prefixes: &[std::path::PathBuf]) -> RegistrySettings {
    let mut settings = RegistrySettings::default();
    npm::read(env, prefixes, &mut settings);
    pip::read(env, &mut settings);
    cargo::read(env, &mut settings);
    go::read(env, &mut settings);
    maven::read(env, &mut settings);
    rubygems::read(env, &mut settings);
    conda::read(env, &mut settings);
    netrc::read(env, &mut settings);
    settings
}
