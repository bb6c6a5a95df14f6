//! Passes a sandbox's requests on to a registry, one by one, so that each can be judged and given its login.

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    body::{Frame, Incoming},
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use reqwest::{Body, Response};
use rondo_core::{catalog::resources::RegistryLogin, text};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};
use tokio_util::either::Either;
use url::Url;

use super::rules::{self, GIT_FETCH, Purpose};
use crate::{
    GatewayEvent,
    registries::{MAX_REDIRECTS, redirect_of},
    reply::{Refusal, Reply, forwardable, reply},
    session::Session,
};

/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;

/// One host and port whose requests the gateway reads.
pub(crate) struct Registry {
    pub(crate) session: Arc<Session>,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) may_be_private: bool,
    /// Whether the loop's `network` opens the host apart from `registries`. Writes then pass, but get no login.
    pub(crate) may_write: bool,
}

impl Registry {
    /// Answers the requests on a connection, which may be plain or begin with TLS.
    pub(crate) async fn serve(self, connection: impl AsyncRead + AsyncWrite + Unpin) {
        let served = self.session.revoked.run_until_cancelled(self.serve_requests(connection)).await;
        if let Some(Err(error)) = served {
            tracing::debug!(host = self.host, "a connection for a registry failed: {error:#}");
        }
    }

    async fn serve_requests(&self, connection: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let mut connection = BufReader::new(connection);
        let (scheme, connection) = match connection.fill_buf().await?.first() {
            Some(&TLS_HANDSHAKE) => ("https", Either::Left(self.acceptor()?.accept(connection).await?)),
            _ => ("http", Either::Right(connection)),
        };
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(self.answer(scheme, request).await.unwrap_or_else(Refusal::into_reply))
        });
        Ok(http1::Builder::new().max_buf_size(64 * 1024).serve_connection(TokioIo::new(connection), service).await?)
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let identity = self.session.gateway.sandboxes.host().authority.issue(&self.host)?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![identity.certificate.into()], PrivateKeyDer::Pkcs8(identity.key.into()))?;
        Ok(Arc::new(config).into())
    }

    /// Answers one request. It goes to the host that was checked, whatever its own `Host` header says.
    pub(crate) async fn answer(&self, scheme: &str, request: Request<Incoming>) -> Result<Reply, Refusal> {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        let url = format!("{scheme}://{}:{}{}", self.host, self.port, path.unwrap_or("/"));
        let url: Url = url.parse().map_err(|_| Refusal::bad_request("the address is malformed"))?;
        let headers = rules::read_headers(&head.headers);
        let response = match rules::purpose(&head.method, &url) {
            Purpose::Read => self.read(head.method, url.clone(), headers).await?,
            Purpose::GitFetch if self.is_git_server(&url, headers.clone()).await? => {
                self.send(head.method, &url, self.with_login(&url, headers), Some(body)).await?
            }
            Purpose::GitFetch | Purpose::Other if self.may_write => {
                let response = self.send(head.method, &url, forwardable(&head.headers, &["host"]), Some(body)).await?;
                return Ok(self.relay(response, &[]));
            }
            Purpose::GitFetch | Purpose::Other => return Err(self.refuse(&head.method)),
        };
        let status = response.status();
        // A page that reports an error may quote the login, and a cookie may be as good as one.
        match self.login_for(&url) {
            Some(_) if status.is_client_error() || status.is_server_error() => {
                Err(Refusal::new(status, format!("{} answered {status} to a request with the saved login", self.host)))
            }
            Some(_) => Ok(self.relay(response, &["set-cookie", "authorization"])),
            None => Ok(self.relay(response, &[])),
        }
    }

    /// Sends a read. Registries keep large files on other hosts, so a redirect to a host that the sandbox could not
    /// reach is followed here, at public addresses and with no login.
    async fn read(&self, method: Method, url: Url, mut headers: HeaderMap) -> Result<Response> {
        let mut response = self.send(method.clone(), &url, self.with_login(&url, headers.clone()), None).await?;
        headers.remove(AUTHORIZATION);
        for _ in 0..MAX_REDIRECTS {
            let Some(next) = redirect_of(&response) else { break };
            if self.session.may_reach(&next).await {
                break;
            }
            let client = self.session.gateway.registries.clients.for_url(&next, false).await?;
            let request = client.request(method.clone(), next).headers(headers.clone());
            response = request.send().await.map_err(reqwest::Error::without_url).context("cannot follow a redirect")?;
        }
        Ok(response)
    }

    /// Asks whether the address of a fetch belongs to a git repository. Any other server might store what is posted.
    async fn is_git_server(&self, fetch: &Url, mut headers: HeaderMap) -> Result<bool> {
        let url = fetch.join(&format!("info/refs?service={GIT_FETCH}"))?;
        headers = headers.remove(AUTHORIZATION).map(|login| (AUTHORIZATION, login)).into_iter().collect();
        // In this version of the protocol, a server lists what it can do and not every reference that it has.
        headers.insert("git-protocol", HeaderValue::from_static("version=2"));
        let response = self.send(Method::GET, &url, self.with_login(&url, headers), None).await?;
        let kind = response.headers().get(CONTENT_TYPE);
        Ok(kind.is_some_and(|kind| *kind == format!("application/x-{GIT_FETCH}-advertisement")))
    }

    async fn send(&self, method: Method, url: &Url, headers: HeaderMap, body: Option<Incoming>) -> Result<Response> {
        let client = self.session.gateway.registries.clients.for_url(url, self.may_be_private).await?;
        let mut request = client.request(method, url.clone()).headers(headers);
        if let Some(body) = body {
            request = request.body(Body::wrap(body));
        }
        let response = self.session.revoked.run_until_cancelled(request.send()).await.ok_or_else(Refusal::revoked)?;
        response.map_err(reqwest::Error::without_url).with_context(|| format!("cannot reach {}", self.host))
    }

    /// Finds the login whose scope is the narrowest of those that cover the address.
    fn login_for(&self, url: &Url) -> Option<&RegistryLogin> {
        self.session.logins().filter(|login| login.covers(url)).max_by_key(|login| login.scope.path().len())
    }

    fn with_login(&self, url: &Url, mut headers: HeaderMap) -> HeaderMap {
        if let Some(mut login) = self.login_for(url).and_then(|login| HeaderValue::from_str(&login.authorization).ok())
        {
            login.set_sensitive(true);
            headers.insert(AUTHORIZATION, login);
        }
        headers
    }

    fn relay(&self, response: Response, dropped_headers: &[&str]) -> Reply {
        let status = response.status();
        let headers = forwardable(response.headers(), dropped_headers);
        let frames = response.bytes_stream().map_ok(Frame::data).map_err(anyhow::Error::from);
        let frames = frames.take_until(self.session.revoked.clone().cancelled_owned());
        reply(status, headers, StreamBody::new(frames).boxed_unsync())
    }

    fn refuse(&self, method: &Method) -> Refusal {
        let message = format!(
            "a {} to {}:{} was refused, because a registry is only there to install from; name that host in `network` \
             to allow more",
            text::one_line(method.as_str(), 20),
            self.host,
            self.port
        );
        self.session.report(GatewayEvent::Notice(message.clone()));
        Refusal::new(StatusCode::FORBIDDEN, message)
    }
}
