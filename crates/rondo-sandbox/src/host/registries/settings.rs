//! Gathers what the readers of the package managers' settings find.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use rondo_core::catalog::resources::RegistryLogin;
use toml::Table;
use url::Url;

use crate::host::etc::File;

#[derive(Default)]
pub struct RegistrySettings {
    /// Every registry that the settings name.
    pub urls: Vec<Url>,
    pub logins: Vec<RegistryLogin>,
    pub npm_registry: Option<Url>,
    pub pip_index: Option<Url>,
    pub pip_extra_indexes: Vec<Url>,
    /// The hosts, each with an optional port, whose certificates pip is told not to verify.
    pub unverified_hosts: Vec<String>,
    /// Cargo's settings, without credentials.
    pub cargo: Table,
    pub cargo_sparse_indexes: Vec<Url>,
    /// The mirror of conda-forge, if the settings name one.
    pub conda_forge: Option<Url>,
    /// The settings that a sandbox gets as variables, and those that it gets as files.
    pub(in crate::host) env: Vec<(String, String)>,
    pub(in crate::host) files: Vec<File>,
    pub(in crate::host) certificate_files: Vec<PathBuf>,
}

impl RegistrySettings {
    /// Records a registry and any login in its address. Gives the address with no login or query, unless the text is no
    /// web address.
    pub(super) fn add_url(&mut self, text: &str) -> Option<Url> {
        let mut url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        if !user.is_empty() || !password.is_empty() {
            self.logins.push(RegistryLogin::basic(&url, &user, &password));
        }
        self.urls.push(url.clone());
        Some(url)
    }

    /// Records a setting that is either a registry's address or a plain word, and gives it as a sandbox may see it.
    pub(super) fn add_url_or_word(&mut self, text: &str) -> String {
        // What is no web address may still begin with a login.
        self.add_url(text).map_or_else(|| text.rsplit('@').next().unwrap_or_default().to_owned(), String::from)
    }

    pub(super) fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.to_owned(), value.into()));
    }
}
