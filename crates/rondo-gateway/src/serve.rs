//! Runs a sandbox, accepts its connections, and routes each request to the egress proxy, the model proxy or an MCP
//! server.
//!
//! Every task that is spawned for a sandbox stays in the span of the caller of [`Gateway::run_sandbox`], so that its log lines
//! carry the run's id.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::{Method, Request, StatusCode, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rondo_sandbox::{Exit, GATEWAY_PORT, Spec, Stream, gateway_url};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use uuid::Uuid;

use crate::{
    Gateway, GatewayEvent, Grants, egress, mcp, models,
    reply::{Refusal, Reply},
    session::Session,
};

/// The number of connections that a sandbox may have open. Further ones wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 256;

impl Gateway {
    /// Runs a sandbox that is connected to the gateway. When `stop` completes, the way out is shut before the
    /// sandbox is asked to end. On return every model call has been settled.
    pub async fn run_sandbox(
        self: &Arc<Self>,
        mut spec: Spec,
        grants: Grants,
        output: impl FnMut(Stream, &[u8]),
        stop: impl Future,
    ) -> Result<Exit> {
        let closed = CancellationToken::new();
        let _close_on_error = closed.clone().drop_guard();
        let session = Arc::new(Session {
            gateway: self.clone(),
            grants,
            token: format!("rondo-{}", Uuid::new_v4().simple()),
            revoked: closed.child_token(),
            request_memory: Semaphore::new(models::LARGEST_REQUEST * 5 / 4),
            tasks: TaskTracker::new(),
            closed,
        });
        let loopback = session.loopback_ports();
        spec.ports = [GATEWAY_PORT].into_iter().chain(loopback.iter().map(|(_, port)| *port)).collect();
        spec.env.extend(session.environment());

        let mut sandbox = self.sandboxes.start(spec).await?;
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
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
    /// Accepts the connections of one listener. With a `target`, it forwards them to that port of the host.
    async fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        target: Option<(String, u16)>,
        connections: Arc<Semaphore>,
    ) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The process has most likely run out of file descriptors, which is temporary.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(permit) = connections.clone().acquire_owned().await else { return };
            let _ = stream.set_nodelay(true);
            match target.clone() {
                Some((host, port)) => self.spawn(egress::forward_port(self.clone(), stream, host, port, permit)),
                None => self.spawn(self.clone().serve(stream, Arc::new(permit))),
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, permit: Arc<OwnedSemaphorePermit>) {
        let service = service_fn(|request| {
            let answer = self.clone().answer(request, permit.clone());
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
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<Reply, Refusal> {
        let is_for_gateway =
            request.uri().authority().is_none_or(|authority| gateway_url().ends_with(&format!("//{authority}")));
        match request.method() {
            _ if self.revoked.is_cancelled() => Err(Refusal::revoked()),
            &Method::CONNECT => egress::tunnel(self, request, permit).await,
            _ if is_for_gateway && request.uri().path().starts_with(mcp::ROUTE) => answer_mcp(self, request).await,
            _ if is_for_gateway => models::answer(self, request).await,
            _ => egress::forward(self, request).await,
        }
    }
}

async fn answer_mcp(session: Arc<Session>, request: Request<Incoming>) -> Result<Reply, Refusal> {
    let tools = session.grants.tools.get(&request.uri().path()[mcp::ROUTE.len()..]).cloned();
    let tools = tools.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "the run has no such connector"))?;
    session.report(GatewayEvent::Activity);
    let server = mcp::Server::for_sandbox(tools, session.revoked.clone(), session.tasks.clone());
    Ok(server.answer(request).await.map(|body| body.map_err(|never| match never {}).boxed_unsync()))
}
