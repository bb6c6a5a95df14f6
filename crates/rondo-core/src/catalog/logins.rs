//! The registries that a run may read, and the logins that the gateway adds for them.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::definition::Registry;

/// The last parts of an index's path. A registry keeps its files beside such a folder, and not below it.
const INDEX_FOLDERS: [&str; 3] = ["simple", "+simple", "index"];

/// What a run has of registries, beyond the right to read the machine's own.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RegistryAccess {
    /// The registries that the run's environment adds.
    pub added: Vec<Url>,
    /// Whether the operator added them, so that they may be at a private address.
    pub added_by_operator: bool,
    pub logins: Vec<RegistryLogin>,
    /// Whether the logins in the settings of the machine's own tools are used too. They are the operator's.
    pub has_machine_logins: bool,
}

/// The value of an `Authorization` header, and the addresses that it is for.
#[derive(Clone, Serialize, Deserialize)]
pub struct RegistryLogin {
    /// The login is for this address and all below it. Its path ends in a slash.
    pub scope: Url,
    pub authorization: String,
}

impl RegistryAccess {
    /// Lists the logins that the run's requests are given. Those of its environment come last.
    pub fn all_logins<'a>(&'a self, of_machine: &'a [RegistryLogin]) -> impl Iterator<Item = &'a RegistryLogin> {
        of_machine.iter().filter(|_| self.has_machine_logins).chain(&self.logins)
    }

    pub fn without_logins(&self) -> Self {
        Self { logins: Vec::new(), has_machine_logins: false, ..self.clone() }
    }
}

impl RegistryLogin {
    /// Makes the login of an environment's registry from the value of its secret.
    pub fn for_registry(registry: &Registry, secret: &str) -> Self {
        let secret = secret.trim();
        match &registry.user {
            Some(user) => Self::basic(&registry.url, user, secret),
            None if registry.is_for_cargo => Self::new(&registry.url, secret.to_owned()),
            None => Self::new(&registry.url, format!("Bearer {secret}")),
        }
    }

    pub fn new(registry: &Url, authorization: String) -> Self {
        let path = registry.path().trim_end_matches('/');
        let parent_of_index = path.rsplit_once('/').filter(|(_, last)| INDEX_FOLDERS.contains(last));
        let mut scope = registry.clone();
        scope.set_path(&format!("{}/", parent_of_index.map_or(path, |(parent, _)| parent)));
        Self { scope, authorization }
    }

    pub fn basic(registry: &Url, user: &str, password: &str) -> Self {
        Self::new(registry, format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    /// Makes a login of a password in base64, which is how npm stores one.
    pub fn with_encoded_password(registry: &Url, user: &str, password: &str) -> Option<Self> {
        Some(Self::basic(registry, user, &String::from_utf8(BASE64_STANDARD.decode(password).ok()?).ok()?))
    }

    /// Tells whether the login may be sent with a request. A path that a server could read as leaving the scope, as
    /// some read `..%2f` and `..;`, is not covered.
    pub fn covers(&self, url: &Url) -> bool {
        let path = url.path().to_lowercase().replace("%25", "%").replace("%2e", ".");
        let path = path.replace("%2f", "/").replace("%5c", "/");
        url.origin() == self.scope.origin() && url.path().starts_with(self.scope.path()) && !path.contains("/..")
    }
}
