//! Holds the state that the connections of one sandbox share.

use std::sync::Arc;

use rondo_core::{definition::HostRule, models::provider::Provider};
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use crate::{GATEWAY_URL, Gateway, GatewayEvent, Grants, location::PORT};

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
        let mut env = Vec::new();
        for (name, value) in
            [("http_proxy", GATEWAY_URL), ("https_proxy", GATEWAY_URL), ("no_proxy", "127.0.0.1,localhost,::1")]
        {
            env.extend([(name.to_owned(), value.to_owned()), (name.to_uppercase(), value.to_owned())]);
        }
        for (provider, suffix) in [(Provider::Anthropic, ""), (Provider::Openai, "/v1")] {
            if self.grants.models.is_some() {
                env.push((provider.url_variable().to_owned(), format!("{GATEWAY_URL}{suffix}")));
                env.push((provider.key_variable().to_owned(), self.token.clone()));
            }
        }
        env.extend(self.grants.models.iter().flat_map(|models| models.upstreams.agent_variables()));
        env
    }

    /// Gives the allowed ports of the host's loopback. Clients use no proxy for those, so the gateway listens on each
    /// of them inside the sandbox.
    pub(crate) fn loopback_ports(&self) -> Vec<(String, u16)> {
        let network = &self.grants.network;
        let registries = self.gateway.registries.named.iter().filter(|_| network.registries);
        let is_open = |(host, port): &(&str, u16)| self.grants.is_operators || self.gateway.allows_private(host, *port);
        let hosts = network.hosts.iter().filter_map(HostRule::loopback).filter(is_open);
        let named = hosts.chain(registries.filter_map(HostRule::loopback));
        // An unprivileged process cannot listen below 1024.
        let mut ports: Vec<_> = named
            .filter(|(_, port)| *port >= 1024 && *port != PORT)
            .map(|(host, port)| (host.to_owned(), port))
            .collect();
        ports.sort_by_key(|(_, port)| *port);
        ports.dedup_by_key(|(_, port)| *port);
        ports
    }
}
