//! Keeps a URL from an upstream's variables together with the rule on whether it may lead to a private address.

use anyhow::Result;
use reqwest::Client;
use url::Url;

use crate::client;

/// A URL from the configuration, with the rule on where it may lead.
#[derive(Clone)]
pub(super) struct ConfiguredUrl {
    pub(super) url: Url,
    /// The variable that gives the URL, or that would override the default.
    pub(super) variable: &'static str,
    pub(super) may_be_private: bool,
}

impl ConfiguredUrl {
    pub(super) async fn client(&self) -> Result<&'static Client> {
        client::for_url(&self.url, self.may_be_private).await
    }

    /// Gives this URL with `more` added to its path.
    pub(super) fn joined(&self, more: &str) -> Self {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{more}", self.url.path().trim_end_matches('/')));
        Self { url, ..*self }
    }

    /// Gives this URL with `ending` added to its path, unless the path ends in it already.
    pub(super) fn ending_in(&self, ending: &str) -> Self {
        self.without_ending(ending).joined(ending)
    }

    pub(super) fn without_ending(&self, ending: &str) -> Self {
        let mut url = self.url.clone();
        url.set_path(self.url.path().trim_end_matches('/').trim_end_matches(ending));
        Self { url, ..*self }
    }
}
