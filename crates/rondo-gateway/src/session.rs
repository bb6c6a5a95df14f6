//! Serves one sandbox for as long as it lives.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use hyper::{Method, Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rondo_core::{
    definition::{HostRule, Provider},
    prices::Prices,
};
use rondo_sandbox::{Exit, Sandboxes, Spec, Stream};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;
use uuid::Uuid;

use crate::{
    Pass, Signal, Upstreams, egress, mcp, models,
    registries::Registries,
    reply::{Refusal, Reply},
};

/// Below the range of temporary ports, and none that a project's own tests are likely to want.
const PORT: u16 = 24_680;
pub const GATEWAY_URL: &str = "http://127.0.0.1:24680";
/// Further connections wait in the listener's backlog.
const MOST_CONNECTIONS: usize = 256;

pub struct Gateway {
    /// The operator's.
    pub upstreams: Arc<Upstreams>,
    /// The hosts that the operator has opened to everyone, though they may be at a private address.
    private_hosts: Vec<HostRule>,
    pub prices: Prices,
    pub(crate) registries: Registries,
    /// Wakes the requests that wait for room under a cap.
    pub(crate) settled: Notify,
    sandboxes: Arc<Sandboxes>,
}

pub(crate) struct Session {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) pass: Pass,
    pub(crate) token: String,
    /// From then on nothing is forwarded, and what is under way is cut.
    pub(crate) revoked: CancellationToken,
    /// One permit for each byte of a request that is held in memory.
    pub(crate) request_memory: Semaphore,
    pub(crate) tasks: TaskTracker,
    closed: CancellationToken,
}

impl Gateway {
    pub fn new(upstreams: Upstreams, prices: Prices, private_hosts: Vec<HostRule>, sandboxes: Arc<Sandboxes>) -> Self {
        let upstreams = Arc::new(upstreams);
        let registries = Registries::new(sandboxes.clone());
        Self { upstreams, private_hosts, prices, registries, settled: Notify::new(), sandboxes }
    }

    pub fn opens_url(&self, url: &Url) -> bool {
        self.opens(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
    }

    pub fn opens(&self, host: &str, port: u16) -> bool {
        self.private_hosts.iter().any(|rule| rule.covers(host, port))
    }

    /// Runs a sandbox that is connected to the gateway. When `stop` completes, the way out is shut before the
    /// sandbox is asked to end. On return every model call has been settled.
    pub async fn run(
        self: &Arc<Self>,
        mut spec: Spec,
        pass: Pass,
        output: impl FnMut(Stream, &[u8]),
        stop: impl Future,
    ) -> Result<Exit> {
        let closed = CancellationToken::new();
        let _close_on_error = closed.clone().drop_guard();
        let session = Arc::new(Session {
            gateway: self.clone(),
            pass,
            token: format!("rondo-{}", Uuid::new_v4().simple()),
            revoked: closed.child_token(),
            request_memory: Semaphore::new(models::LARGEST_REQUEST * 5 / 4),
            tasks: TaskTracker::new(),
            closed,
        });
        let loopback = session.loopback_ports();
        spec.ports = [PORT].into_iter().chain(loopback.iter().map(|(_, port)| *port)).collect();
        spec.env.extend(session.environment());

        let mut sandbox = self.sandboxes.start(spec).await?;
        let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        for (listener, target) in
            sandbox.listeners.drain(..).zip([None].into_iter().chain(loopback.into_iter().map(Some)))
        {
            session.spawn(session.clone().accept(listener, target, connections.clone()));
        }
        let stop = async {
            stop.await;
            session.revoked.cancel();
        };
        let exit = sandbox.wait(output, stop).await;
        session.closed.cancel();
        session.tasks.close();
        session.tasks.wait().await;
        exit
    }
}

impl Session {
    pub(crate) fn signal(&self, signal: Signal) {
        (self.pass.on_signal)(signal);
    }

    /// Runs work that may be dropped at any point when the sandbox has ended.
    pub(crate) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        let closed = self.closed.clone();
        self.tasks.spawn(async move { drop(closed.run_until_cancelled(work).await) });
    }

    fn environment(&self) -> Vec<(String, String)> {
        let mut env = Vec::new();
        for (name, value) in
            [("http_proxy", GATEWAY_URL), ("https_proxy", GATEWAY_URL), ("no_proxy", "127.0.0.1,localhost,::1")]
        {
            env.extend([(name.to_owned(), value.to_owned()), (name.to_uppercase(), value.to_owned())]);
        }
        for (provider, suffix) in [(Provider::Anthropic, ""), (Provider::Openai, "/v1")] {
            if self.pass.models.is_some() {
                env.push((provider.url_variable().to_owned(), format!("{GATEWAY_URL}{suffix}")));
                env.push((provider.key_variable().to_owned(), self.token.clone()));
            }
        }
        env.extend(self.pass.models.iter().flat_map(|models| models.upstreams.agent_variables()));
        env
    }

    /// The allowed ports of the host's loopback. Clients use no proxy for those, so each is answered in place.
    fn loopback_ports(&self) -> Vec<(String, u16)> {
        let network = &self.pass.network;
        let registries = self.gateway.registries.named.iter().filter(|_| network.registries);
        let is_open = |(host, port): &(&str, u16)| self.pass.is_operators || self.gateway.opens(host, *port);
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

    async fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        target: Option<(String, u16)>,
        connections: Arc<Semaphore>,
    ) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely, which passes.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(place) = connections.clone().acquire_owned().await else { return };
            let _ = stream.set_nodelay(true);
            match target.clone() {
                Some((host, port)) => self.spawn(egress::forward_port(self.clone(), stream, host, port, place)),
                None => self.spawn(self.clone().serve(stream, Arc::new(place))),
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, place: Arc<OwnedSemaphorePermit>) {
        let service = service_fn(|request| {
            let answer = self.clone().answer(request, place.clone());
            async { Ok::<_, Infallible>(answer.await.unwrap_or_else(Refusal::into_reply)) }
        });
        // A client that hangs up or speaks no HTTP harms only itself.
        let _ = http1::Builder::new()
            .max_buf_size(64 * 1024)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await;
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        place: Arc<OwnedSemaphorePermit>,
    ) -> Result<Reply, Refusal> {
        let is_for_gateway =
            request.uri().authority().is_none_or(|authority| GATEWAY_URL.ends_with(&format!("//{authority}")));
        match request.method() {
            _ if self.revoked.is_cancelled() => Err(Refusal::revoked()),
            &Method::CONNECT => egress::tunnel(self, request, place).await,
            _ if is_for_gateway && request.uri().path().starts_with(mcp::ROUTE) => mcp::answer(self, request).await,
            _ if is_for_gateway => models::answer(self, request).await,
            _ => egress::forward(self, request).await,
        }
    }
}
