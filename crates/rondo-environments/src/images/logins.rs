//! Finds the login for an image's registry.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use oci_client::Reference;
use rondo_core::catalog::resources::RegistryAccess;
use serde::Deserialize;

/// The file that `docker login` and `podman login` write.
#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, DockerLogin>,
}

#[derive(Deserialize)]
struct DockerLogin {
    /// The user's name, a colon and the password, in base64.
    auth: Option<String>,
}

/// Gives the value of an `Authorization` header: the environment's own for that registry, or else the machine's.
pub(super) fn find(image: &Reference, registries: &RegistryAccess) -> Option<String> {
    let is_for_image = |address: &str| {
        let place = address.split_once("://").map_or(address, |(_, place)| place).trim_end_matches('/');
        let (host, path) = place.split_once('/').unwrap_or((place, ""));
        let is_above = format!("{}/", image.repository()).starts_with(&format!("{path}/"));
        [image.registry(), image.resolve_registry()].contains(&host) && (["", "v1", "v2"].contains(&path) || is_above)
    };
    let own = registries.logins.iter().find(|login| is_for_image(login.scope.as_str()));
    own.map(|login| login.authorization.clone()).or_else(|| {
        let logins = docker_config().filter(|_| registries.has_machine_logins)?.auths;
        let (_, login) = logins.into_iter().rfind(|(address, _)| is_for_image(address))?;
        Some(format!("Basic {}", login.auth?))
    })
}

fn docker_config() -> Option<DockerConfig> {
    let folder = env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")))?;
    serde_json::from_slice(&fs::read(folder.join("config.json")).ok()?).ok()
}
