//! Implements the HTTP proxy through which a sandbox reaches the hosts that `network` allows.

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
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::timeout,
};
use tokio_util::either::Either;

use crate::{
    destination::{self, Destination},
    proxy::{self, Proxy},
    reply::{Refusal, Reply, forwardable, full_body, reply},
    session::Session,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Answers `CONNECT`, which is how clients ask for HTTPS.
pub(crate) async fn tunnel(
    session: Arc<Session>,
    request: Request<Incoming>,
    permit: Arc<OwnedSemaphorePermit>,
) -> Result<Reply, Refusal> {
    let (host, port) = target_of(request.uri(), 443)?;
    let proxy = proxy::for_url(&format!("https://{host}:{port}"));
    let target = format!("{host}:{port}");
    let remote = match (destination::check(&session, host, port, proxy.is_some()).await?, proxy) {
        (Destination::Registry(registry), _) => Either::Left(registry),
        (Destination::Open(_), Some(proxy)) => {
            Either::Right(Either::Left(await_connection(&session, &target, proxy.tunnel(&target)).await?))
        }
        (Destination::Open(addresses), None) => {
            Either::Right(Either::Right(dial(&session, &target, &addresses).await?))
        }
    };
    session.clone().spawn(async move {
        match (hyper::upgrade::on(request).await.map(TokioIo::new), remote) {
            (Ok(local), Either::Right(remote)) => splice(&session, local, remote).await,
            (Ok(local), Either::Left(registry)) => registry.serve(local).await,
            (Err(_), _) => {}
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
    let target = format!("{host}:{port}");
    let remote = match (destination::check(&session, host, port, proxy.is_some()).await?, &proxy) {
        (Destination::Registry(registry), _) => return registry.answer("http", request).await,
        (Destination::Open(_), Some(proxy)) => await_connection(&session, &target, proxy.connect()).await?,
        (Destination::Open(addresses), None) => dial(&session, &target, &addresses).await?,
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
    match destination::check(&session, &host, port, false).await {
        Ok(Destination::Registry(registry)) => registry.serve(local).await,
        Ok(Destination::Open(addresses)) => {
            if let Ok(remote) = dial(&session, &format!("{host}:{port}"), &addresses).await {
                splice(&session, local, remote).await;
            }
        }
        Err(_) => {}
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

async fn dial(session: &Session, target: &str, addresses: &[SocketAddr]) -> Result<TcpStream, Refusal> {
    let remote = await_connection(session, target, async { Ok(TcpStream::connect(addresses).await?) }).await?;
    let _ = remote.set_nodelay(true);
    Ok(remote)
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
