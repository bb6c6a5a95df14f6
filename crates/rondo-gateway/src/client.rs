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

/// Gives the client that dials any address. Use it only for URLs that the operator has named or allowed.
pub(crate) fn unrestricted() -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    get_or_build(&CLIENT, |builder| builder)
}

/// Gives the client for a URL. Unless `may_be_private` is true, it dials only public addresses, which it checks after
/// each look-up. Where the outbound proxy does the look-up, the check relies on what this machine knows of the name.
pub async fn for_url(url: &Url, may_be_private: bool) -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    let host = url.host_str().unwrap_or_default();
    let is_proxied = proxy::for_url(url.as_str()).is_some();
    let is_allowed = match url.host() {
        _ if may_be_private => return unrestricted(),
        Some(Host::Ipv4(address)) => is_public(address.into()),
        Some(Host::Ipv6(address)) => is_public(address.into()),
        Some(Host::Domain(_)) if is_proxied => {
            proxy::known_addresses(&format!("{host}:0")).await.iter().all(|found| is_public(found.ip()))
        }
        Some(Host::Domain(_)) | None => true,
    };
    ensure!(is_allowed, "{host} {ONLY_THE_OPERATOR}");
    if is_proxied {
        unrestricted()
    } else {
        get_or_build(&CLIENT, |builder| builder.no_proxy().dns_resolver(PublicOnlyResolver))
    }
}

fn get_or_build(
    client: &'static OnceLock<reqwest::Result<Client>>,
    adjust: fn(ClientBuilder) -> ClientBuilder,
) -> Result<&'static Client> {
    let client = client.get_or_init(|| {
        let builder = Client::builder().redirect(redirect::Policy::none()).retry(reqwest::retry::never());
        adjust(builder.connect_timeout(Duration::from_secs(20))).build()
    });
    client.as_ref().map_err(|error| anyhow!("cannot set up HTTPS: {error:?}"))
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
