//! Implements the HTTP proxy that enforces `network`.
//!
//! A host is checked by name first, so that a refused name is not even looked up. It is then resolved once, and only
//! the addresses that were checked are dialled. Where the machine has an outbound proxy, that proxy resolves and dials.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Request, StatusCode, Uri,
    body::Incoming,
    client::conn::http1,
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
};
use hyper_util::rt::TokioIo;
use rondo_core::text;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::{TcpStream, lookup_host},
    sync::OwnedSemaphorePermit,
    time::timeout,
};
use tokio_util::either::Either;

use crate::{
    GatewayEvent, address,
    proxy::{self, Proxy},
    reply::{Refusal, Reply, forwardable, full_body, reply},
    session::Session,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const IS_PRIVATE: &str = "is a private address, which only the operator can allow, by naming it";

/// Answers `CONNECT`, which is how clients ask for HTTPS.
pub(crate) async fn tunnel(
    session: Arc<Session>,
    request: Request<Incoming>,
    permit: Arc<OwnedSemaphorePermit>,
) -> Result<Reply, Refusal> {
    let (host, port) = target_of(request.uri(), 443)?;
    let remote = match proxy::for_url(&format!("https://{host}:{port}")) {
        Some(proxy) => {
            let target = check_for_proxy(&session, host, port).await?;
            Either::Left(await_connection(&session, &target, proxy.tunnel(&target)).await?)
        }
        None => Either::Right(dial(&session, host, port).await?),
    };
    session.clone().spawn(async move {
        if let Ok(local) = hyper::upgrade::on(request).await {
            splice(&session, TokioIo::new(local), remote).await;
        }
        drop(permit);
    });
    Ok(reply(StatusCode::OK, HeaderMap::new(), full_body("")))
}

/// Answers a plain HTTP request for another host.
pub(crate) async fn forward(session: Arc<Session>, mut request: Request<Incoming>) -> Result<Reply, Refusal> {
    let uri = request.uri().clone();
    if uri.scheme_str() != Some("http") {
        return Err(Refusal::bad_request("use CONNECT for anything but plain HTTP"));
    }
    let (host, port) = target_of(&uri, 80)?;
    let proxy = proxy::for_url(&format!("http://{host}:{port}"));
    let remote = match &proxy {
        Some(proxy) => {
            await_connection(&session, &check_for_proxy(&session, host, port).await?, proxy.connect()).await?
        }
        None => dial(&session, host, port).await?,
    };
    *request.headers_mut() = forwardable(request.headers(), &[]);
    // The header must name the host that was checked, or a shared server would serve another.
    let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    request.headers_mut().insert(HOST, HeaderValue::from_str(host).context("the host is malformed")?);
    let login = proxy.as_ref().and_then(Proxy::authorization);
    request.headers_mut().extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    let target = if proxy.is_some() { format!("http://{host}{path}") } else { path.to_owned() };
    *request.uri_mut() = target.parse().context("the address is malformed")?;

    let (mut sender, connection) = http1::handshake(TokioIo::new(remote)).await.context("the host speaks no HTTP")?;
    session.spawn(session.revoked.clone().run_until_cancelled_owned(connection));
    let (head, body) = sender.send_request(request).await.context("the host gave no reply")?.into_parts();
    Ok(reply(head.status, forwardable(&head.headers, &[]), body.map_err(Into::into).boxed_unsync()))
}

/// Joins a connection to a loopback port of the sandbox with the same port of the host.
pub(crate) async fn forward_port(
    session: Arc<Session>,
    local: TcpStream,
    host: String,
    port: u16,
    _permit: OwnedSemaphorePermit,
) {
    if let Ok(remote) = dial(&session, &host, port).await {
        splice(&session, local, remote).await;
    }
}

async fn splice(
    session: &Session,
    mut local: impl AsyncRead + AsyncWrite + Unpin,
    mut remote: impl AsyncRead + AsyncWrite + Unpin,
) {
    session.revoked.run_until_cancelled(copy_bidirectional(&mut local, &mut remote)).await;
}

fn target_of(uri: &Uri, default_port: u16) -> Result<(&str, u16), Refusal> {
    let host = uri.host().ok_or_else(|| Refusal::bad_request("the request names no host"))?;
    Ok((host, uri.port_u16().unwrap_or(default_port)))
}

async fn dial(session: &Session, host: &str, port: u16) -> Result<TcpStream, Refusal> {
    let target = check_name(session, host, port).await?;
    let mut addresses: Vec<SocketAddr> =
        lookup_host(&target).await.with_context(|| format!("cannot resolve {host}"))?.collect();
    if has_forbidden_address(session, host, port, &addresses).await {
        addresses.retain(|found| address::is_public(found.ip()));
    }
    if addresses.is_empty() {
        return Err(refuse(session, &target, IS_PRIVATE));
    }
    let remote = await_connection(session, &target, async { Ok(TcpStream::connect(&addresses[..]).await?) }).await?;
    let _ = remote.set_nodelay(true);
    Ok(remote)
}

/// Gives `host:port`, if the outbound proxy may be asked for it. The proxy may dial any of a name's addresses, so a
/// single private one is enough to refuse it.
async fn check_for_proxy(session: &Session, host: &str, port: u16) -> Result<String, Refusal> {
    let target = check_name(session, host, port).await?;
    if has_forbidden_address(session, host, port, &proxy::known_addresses(&target).await).await {
        return Err(refuse(session, &target, IS_PRIVATE));
    }
    Ok(target)
}

/// Gives `host:port`, if `network` allows it.
async fn check_name(session: &Session, host: &str, port: u16) -> Result<String, Refusal> {
    let network = &session.grants.network;
    let target = format!("{host}:{port}");
    let is_open = network.full || network.hosts.iter().any(|rule| rule.covers(host, port));
    if !is_open && !is_registry(session, host, port).await {
        return Err(refuse(session, &target, "is not allowed by the loop's `network`"));
    }
    Ok(target)
}

/// Whether one of the addresses is private although the host may not be. A host may be private only if the operator
/// named it, or if it is one of the machine's registries.
async fn has_forbidden_address(session: &Session, host: &str, port: u16, addresses: &[SocketAddr]) -> bool {
    let is_listed = session.grants.network.hosts.iter().any(|rule| rule.covers(host, port) && !rule.is_wildcard());
    let is_named = (session.grants.is_operators && is_listed) || session.gateway.allows_private(host, port);
    let has_private = addresses.iter().any(|found| !address::is_public(found.ip()));
    has_private && !is_named && !is_registry(session, host, port).await
}

async fn is_registry(session: &Session, host: &str, port: u16) -> bool {
    session.grants.network.registries && session.gateway.registries.covers(host, port).await
}

fn refuse(session: &Session, target: &str, reason: &str) -> Refusal {
    let host = text::one_line(target, 260);
    tracing::debug!(host, reason, "a host was refused");
    session.report(GatewayEvent::RefusedHost(host));
    Refusal::new(StatusCode::FORBIDDEN, format!("{target} {reason}"))
}

/// Waits for a connection, unless that takes too long or the run is stopped.
async fn await_connection<T>(
    session: &Session,
    target: &str,
    connect: impl Future<Output = anyhow::Result<T>>,
) -> Result<T, Refusal> {
    let connected = session.revoked.run_until_cancelled(timeout(CONNECT_TIMEOUT, connect)).await;
    let connected = connected.ok_or_else(Refusal::revoked)?.unwrap_or_else(|elapsed| Err(elapsed.into()));
    Ok(connected.with_context(|| format!("cannot reach {target}"))?)
}
