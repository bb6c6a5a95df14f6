//! Holds the state that the connections of one sandbox share.

use std::sync::Arc;

use rondo_core::{catalog::resources::RegistryLogin, definition::HostRule, models::provider::Provider};
use rondo_sandbox::{GATEWAY_PORT, gateway_url};
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;
use url::Url;

use crate::{Gateway, GatewayEvent, Grants};

/// The names by which a test reaches its own server, for which clients must not ask the gateway.
const OWN_ADDRESSES: &str = "127.0.0.1,localhost,::1,0.0.0.0,rondo,.localhost,127.0.0.0/8";

pub(crate) struct Session {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) grants: Grants,
    /// The stand-in for an API key, which the sandbox sends with each model request.
    pub(crate) token: String,
    /// The token that is cancelled when the run is stopped. From then on nothing is forwarded, and transfers are cut.
    pub(crate) revoked: CancellationToken,
    /// The memory budget for model requests, with one permit for each byte that is held.
    pub(crate) request_memory: Semaphore,
    pub(crate) tasks: TaskTracker,
    /// The token that is cancelled when the sandbox has ended.
    pub(crate) closed: CancellationToken,
}

impl Session {
    pub(crate) fn report(&self, event: GatewayEvent) {
        (self.grants.on_event)(event);
    }

    /// Spawns work that may be dropped at any point when the sandbox has ended. It stays in the caller's span.
    pub(crate) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        let closed = self.closed.clone();
        self.tasks.spawn(async move { drop(closed.run_until_cancelled(work).await) }.in_current_span());
    }

    /// Gives the variables that point the sandbox's HTTP clients and model SDKs at the gateway.
    pub(crate) fn environment(&self) -> Vec<(String, String)> {
        let url = gateway_url();
        let mut env = Vec::new();
        for (name, value) in [("http_proxy", url.as_str()), ("https_proxy", &url), ("no_proxy", OWN_ADDRESSES)] {
            env.extend([(name.to_owned(), value.to_owned()), (name.to_uppercase(), value.to_owned())]);
        }
        for (provider, suffix) in [(Provider::Anthropic, ""), (Provider::Openai, "/v1")] {
            if self.grants.models.is_some() {
                env.push((provider.url_variable().to_owned(), format!("{url}{suffix}")));
                env.push((provider.key_variable().to_owned(), self.token.clone()));
            }
        }
        env.extend(self.grants.models.iter().flat_map(|models| models.upstreams.agent_variables()));
        env
    }

    /// Tells whether `network` allows the host apart from `registries`.
    pub(crate) fn is_open(&self, host: &str, port: u16) -> bool {
        self.grants.network.full || self.grants.network.hosts.iter().any(|rule| rule.covers(host, port))
    }

    /// Tells whether a registry may be at a private address. It gives `None` if the host is not one of the run's
    /// registries.
    pub(crate) async fn registry_may_be_private(&self, host: &str, port: u16) -> Option<bool> {
        if !self.grants.network.registries {
            return None;
        }
        let is_at_host = |url: &&Url| HostRule::of(url).is_some_and(|rule| rule.covers(host, port));
        let added = self.grants.registries.added.iter().find(is_at_host).map(|url| self.added_may_be_private(url));
        if added == Some(true) || self.gateway.registries.covers(host, port).await { Some(true) } else { added }
    }

    /// Tells whether `network` allows an address's host in any way.
    pub(crate) async fn may_reach(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        self.is_open(host, port) || self.registry_may_be_private(host, port).await.is_some()
    }

    pub(crate) fn logins(&self) -> impl Iterator<Item = &RegistryLogin> {
        self.grants.registries.all_logins(&self.gateway.sandboxes.host().registries.logins)
    }

    fn added_may_be_private(&self, registry: &Url) -> bool {
        let port = registry.port_or_known_default().unwrap_or_default();
        self.grants.registries.added_by_operator
            || self.gateway.allows_private(registry.host_str().unwrap_or_default(), port)
    }

    /// Gives the allowed ports of the host's loopback. Clients use no proxy for those, so the gateway listens on each
    /// of them inside the sandbox.
    pub(crate) fn loopback_ports(&self) -> Vec<(String, u16)> {
        let network = &self.grants.network;
        let added = self.grants.registries.added.iter().filter(|url| self.added_may_be_private(url));
        let added: Vec<HostRule> = added.filter_map(HostRule::of).collect();
        let registries = self.gateway.registries.named.iter().chain(&added).filter(|_| network.registries);
        let is_open = |(host, port): &(&str, u16)| self.grants.is_operators || self.gateway.allows_private(host, *port);
        let hosts = network.hosts.iter().filter_map(HostRule::loopback).filter(is_open);
        let named = hosts.chain(registries.filter_map(HostRule::loopback));
        // An unprivileged process cannot listen below 1024.
        let mut ports: Vec<_> = named
            .filter(|(_, port)| *port >= 1024 && *port != GATEWAY_PORT)
            .map(|(host, port)| (host.to_owned(), port))
            .collect();
        ports.sort_by_key(|(_, port)| *port);
        ports.dedup_by_key(|(_, port)| *port);
        ports
    }
}
