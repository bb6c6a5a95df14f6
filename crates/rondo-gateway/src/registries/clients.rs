//! Provides the HTTP clients for registries. They trust what the host's package managers are set to trust.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use reqwest::{Certificate, Client, Response, header::LOCATION};
use rondo_core::definition::HostRule;
use rondo_sandbox::Sandboxes;
use url::Url;

use crate::client::Route;

/// A registry that is silent for this long is given up, so that the package manager can try again.
const READ_TIMEOUT: Duration = Duration::from_mins(5);
pub(crate) const MAX_REDIRECTS: usize = 5;

pub(crate) struct Clients {
    sandboxes: Arc<Sandboxes>,
    /// The clients that have been needed so far, by their route and by whether they skip verifying certificates.
    made: Mutex<HashMap<(Route, bool), Client>>,
}

impl Clients {
    pub(crate) fn new(sandboxes: Arc<Sandboxes>) -> Self {
        Self { sandboxes, made: Mutex::default() }
    }

    pub(crate) async fn for_url(&self, url: &Url, may_be_private: bool) -> Result<Client> {
        let host = self.sandboxes.host();
        let is_loopback = HostRule::of(url).is_some_and(|rule| rule.loopback().is_some());
        let route = if is_loopback && may_be_private { Route::Direct } else { Route::to(url, may_be_private).await? };
        let mut unverified = host.registries.unverified_hosts.iter().filter_map(|name| name.parse::<HostRule>().ok());
        let is_unverified = unverified.any(|rule| rule.covers_url(url));

        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = made.get(&(route, is_unverified)) {
            return Ok(client.clone());
        }
        let certificates = Certificate::from_pem_bundle(host.certificates.as_bytes())?;
        let builder = route.builder().read_timeout(READ_TIMEOUT).tls_certs_merge(certificates);
        let client = builder.tls_danger_accept_invalid_certs(is_unverified).build().context("cannot set up HTTPS")?;
        made.insert((route, is_unverified), client.clone());
        Ok(client)
    }
}

/// Gives the address to which an answer redirects. The clients follow none by themselves.
pub(crate) fn redirect_of(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}
