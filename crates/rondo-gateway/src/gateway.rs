//! Holds the state that all sandboxes of one process share.

use std::sync::Arc;

use rondo_core::{definition::HostRule, prices::Prices};
use rondo_sandbox::Sandboxes;
use tokio::sync::Notify;

use crate::registries::Registries;

/// The settings and caches that all sandboxes of one process share.
pub struct Gateway {
    /// The hosts that the operator has opened to everyone, though they may be at a private address.
    private_hosts: Vec<HostRule>,
    pub(crate) prices: Prices,
    pub(crate) registries: Registries,
    /// Wakes the requests that wait for room under a cap.
    pub(crate) settled: Notify,
    pub(crate) sandboxes: Arc<Sandboxes>,
}

impl Gateway {
    pub fn new(prices: Prices, private_hosts: Vec<HostRule>, sandboxes: Arc<Sandboxes>) -> Self {
        let registries = Registries::new(sandboxes.clone());
        Self { private_hosts, prices, registries, settled: Notify::new(), sandboxes }
    }

    /// Makes `network: registries` cover those of a package manager that Rondo has installed. `answer` is what its
    /// `program` printed when it was asked for them.
    pub fn add_registries_of(&self, program: &str, answer: &str) {
        self.registries.add(program, answer);
    }

    /// Gets a file of up to `largest` bytes from a registry that the machine's settings, or Rondo itself, name.
    pub async fn download(&self, url: url::Url, largest: u64) -> anyhow::Result<Vec<u8>> {
        self.registries.download(url, largest).await
    }

    /// Whether the operator has allowed a host and port to be at a private address.
    pub fn allows_private(&self, host: &str, port: u16) -> bool {
        self.private_hosts.iter().any(|rule| rule.covers(host, port))
    }
}
