//! The clients through which the gateway itself calls other servers.
//!
//! They are made on first use, because loading the certificates takes longer than a small run. They follow no redirect,
//! which could carry a credential to another host.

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

/// For an address that the operator has named.
pub(crate) fn trusting() -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    built(&CLIENT, |builder| builder)
}

/// Unless `may_be_private`, the client dials only public addresses, judged after each look-up. Where the host's proxy
/// does the look-up, the address is judged by what this machine knows of it.
pub async fn for_url(url: &Url, may_be_private: bool) -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    let host = url.host_str().unwrap_or_default();
    let is_proxied = proxy::for_url(url.as_str()).is_some();
    let is_allowed = match url.host() {
        _ if may_be_private => return trusting(),
        Some(Host::Ipv4(address)) => is_public(address.into()),
        Some(Host::Ipv6(address)) => is_public(address.into()),
        Some(Host::Domain(_)) if is_proxied => {
            proxy::known_addresses(&format!("{host}:0")).await.iter().all(|found| is_public(found.ip()))
        }
        Some(Host::Domain(_)) | None => true,
    };
    ensure!(is_allowed, "{host} {ONLY_THE_OPERATOR}");
    if is_proxied { trusting() } else { built(&CLIENT, |builder| builder.no_proxy().dns_resolver(PublicOnly)) }
}

fn built(
    client: &'static OnceLock<reqwest::Result<Client>>,
    adjust: fn(ClientBuilder) -> ClientBuilder,
) -> Result<&'static Client> {
    let client = client.get_or_init(|| {
        let builder = Client::builder().redirect(redirect::Policy::none()).retry(reqwest::retry::never());
        adjust(builder.connect_timeout(Duration::from_secs(20))).build()
    });
    client.as_ref().map_err(|error| anyhow!("cannot set up HTTPS: {error:?}"))
}

struct PublicOnly;

impl Resolve for PublicOnly {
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
