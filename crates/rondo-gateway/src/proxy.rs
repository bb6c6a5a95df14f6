//! Finds the host's outbound proxy in `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, and connects through it.
//!
//! `reqwest` reads those with the same matcher, so Rondo's clients, git and the sandboxes all take the same way out.

use std::{net::SocketAddr, sync::LazyLock, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::{
    Request,
    client::conn::http1,
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
    upgrade::Upgraded,
};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use rondo_core::text::in_url;
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};

/// The time limit of a DNS look-up. It is short because, behind a mandatory proxy, outside names often cannot be looked
/// up at all.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Proxy(Intercept);

/// Gives the proxy through which a URL is reached, if there is one.
pub fn for_url(url: &str) -> Option<Proxy> {
    static MATCHER: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
    MATCHER.intercept(&url.parse().ok()?).map(Proxy)
}

/// Resolves `host:port` on this machine. The proxy looks it up again, so this only catches what is plainly private.
pub async fn known_addresses(target: &str) -> Vec<SocketAddr> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host(target)).await.ok().and_then(Result::ok);
    found.into_iter().flatten().collect()
}

impl Proxy {
    pub fn host(&self) -> &str {
        self.0.uri().host().unwrap_or_default()
    }

    /// Gives the proxy's `host:port`, without its login.
    pub fn address(&self) -> String {
        let default_port = if self.0.uri().scheme_str() == Some("https") { 443 } else { 80 };
        format!("{}:{}", self.host(), self.0.uri().port_u16().unwrap_or(default_port))
    }

    /// Gives the proxy's URL with its login, as git takes it.
    pub fn url(&self) -> String {
        let login = self.authorization().and_then(|header| {
            let login =
                String::from_utf8(BASE64_STANDARD.decode(header.as_bytes().strip_prefix(b"Basic ")?).ok()?).ok()?;
            login.split_once(':').map(|(user, password)| format!("{}:{}@", in_url(user), in_url(password)))
        });
        format!("{}://{}{}", self.0.uri().scheme_str().unwrap_or("http"), login.unwrap_or_default(), self.address())
    }

    pub(crate) fn authorization(&self) -> Option<&HeaderValue> {
        self.0.basic_auth()
    }

    pub(crate) async fn connect(&self) -> Result<TcpStream> {
        let address = self.address();
        ensure!(
            self.0.uri().scheme_str() == Some("http"),
            "the host's proxy {address} must be given as an http:// URL"
        );
        TcpStream::connect(&address).await.with_context(|| format!("cannot reach the host's proxy {address}"))
    }

    /// Opens a tunnel to `host:port`.
    pub(crate) async fn tunnel(&self, target: &str) -> Result<TokioIo<Upgraded>> {
        let (mut sender, connection) = http1::handshake(TokioIo::new(self.connect().await?)).await?;
        let mut request = Request::connect(target).header(HOST, target).body(Empty::<Bytes>::new())?;
        request.headers_mut().extend(self.authorization().map(|login| (PROXY_AUTHORIZATION, login.clone())));
        let open = async move {
            let response = sender.send_request(request).await?;
            ensure!(response.status().is_success(), "the host's proxy answered {}", response.status());
            Ok(TokioIo::new(hyper::upgrade::on(response).await?))
        };
        let drive = async { connection.with_upgrades().await.context("the host's proxy hung up") };
        tokio::try_join!(open, drive).map(|(tunnel, ())| tunnel)
    }
}
