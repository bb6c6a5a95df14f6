//! Provides the HTTP clients through which the gateway itself calls other servers.
//!
//! The clients are made on first use, because loading the certificates takes longer than a small run. They follow no
//! redirect, which could carry a credential to another host.

use std::{net::SocketAddr, sync::OnceLock, time::Duration};

use anyhow::{Result, anyhow, ensure};
use reqwest::{
    Client, ClientBuilder,
    dns::{Name, Resolve, Resolving},
    redirect,
};
use url::{Host, Url};

use crate::{is_public, proxy};

const ONLY_THE_OPERATOR: &str = "is a private address, which only the operator can allow";

/// The way in which a client dials.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    /// It dials any address, through the outbound proxy if that applies.
    Unrestricted,
    /// It dials any address, and never the outbound proxy.
    Direct,
    /// It dials only public addresses, which it checks after each look-up.
    PublicOnly,
}

impl Route {
    /// Chooses the route to a URL, which must be public unless `may_be_private` is true. Where the outbound proxy does
    /// the look-up, the check relies on what this machine knows of the name.
    pub(crate) async fn to(url: &Url, may_be_private: bool) -> Result<Self> {
        let host = url.host_str().unwrap_or_default();
        let is_proxied = proxy::for_url(url.as_str()).is_some();
        let is_allowed = match url.host() {
            _ if may_be_private => return Ok(Self::Unrestricted),
            Some(Host::Ipv4(address)) => is_public(address.into()),
            Some(Host::Ipv6(address)) => is_public(address.into()),
            Some(Host::Domain(_)) if is_proxied => {
                proxy::known_addresses(&format!("{host}:0")).await.iter().all(|found| is_public(found.ip()))
            }
            Some(Host::Domain(_)) | None => true,
        };
        ensure!(is_allowed, "{host} {ONLY_THE_OPERATOR}");
        Ok(if is_proxied { Self::Unrestricted } else { Self::PublicOnly })
    }

    pub(crate) fn builder(self) -> ClientBuilder {
        let builder = Client::builder().redirect(redirect::Policy::none()).retry(reqwest::retry::never());
        let builder = builder.connect_timeout(Duration::from_secs(20));
        match self {
            Self::Unrestricted => builder,
            Self::Direct => builder.no_proxy(),
            Self::PublicOnly => builder.no_proxy().dns_resolver(PublicOnlyResolver),
        }
    }

    fn client(self) -> Result<&'static Client> {
        static CLIENTS: [OnceLock<reqwest::Result<Client>>; 3] = [const { OnceLock::new() }; 3];
        let client = CLIENTS[self as usize].get_or_init(|| self.builder().build());
        client.as_ref().map_err(|error| anyhow!("cannot set up HTTPS: {error:?}"))
    }
}

/// Gives the client for a URL. Unless `may_be_private` is true, it dials only public addresses.
pub async fn for_url(url: &Url, may_be_private: bool) -> Result<&'static Client> {
    Route::to(url, may_be_private).await?.client()
}

/// A DNS resolver that leaves out private addresses.
struct PublicOnlyResolver;

impl Resolve for PublicOnlyResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<SocketAddr> = found.filter(|found| is_public(found.ip())).collect();
            if public.is_empty() {
                return Err(format!("{} {ONLY_THE_OPERATOR}", name.as_str()).into());
            }
            Ok(Box::new(public.into_iter()) as _)
        })
    }
}
