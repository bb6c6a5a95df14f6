//! The model providers' addresses and keys, and the client that calls them.

use std::{sync::OnceLock, time::Duration};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::{Client, redirect};
use rondo_core::{definition::Provider, problem::Problem};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

const SHORTEST_SECRET: usize = 16;

pub struct Upstreams {
    anthropic: Result<Upstream, Problem>,
    openai: Result<Upstream, Problem>,
}

pub(crate) struct Upstream {
    provider: Provider,
    base: Url,
    key: SecretString,
}

impl Upstreams {
    /// Reads the variables that the providers' own clients do.
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let variable =
            |name: &str| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let read = |provider: Provider, default: &str| {
            let (key_name, url_name) = (provider.key_variable(), provider.url_variable());
            let key = variable(key_name).filter(|key| key.chars().all(|c| c.is_ascii_graphic())).ok_or_else(|| {
                let remedy = format!("export {key_name} with your API key; it stays outside the sandbox");
                Problem::new(format!("{key_name} holds no key"), remedy)
            })?;
            let base = Url::parse(variable(url_name).as_deref().unwrap_or(default)).ok();
            let base = base.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
                Problem::new(
                    format!("{url_name} is not a web address"),
                    format!("write it like {default}, or unset it"),
                )
            })?;
            Ok(Upstream { provider, base, key: key.into() })
        };
        Self {
            anthropic: read(Provider::Anthropic, "https://api.anthropic.com"),
            openai: read(Provider::Openai, "https://api.openai.com/v1"),
        }
    }

    pub fn check(&self, provider: Provider) -> Result<(), Problem> {
        self.get(provider).map(drop)
    }

    pub(crate) fn get(&self, provider: Provider) -> Result<&Upstream, Problem> {
        let upstream = match provider {
            Provider::Anthropic => &self.anthropic,
            Provider::Openai => &self.openai,
        };
        upstream.as_ref().map_err(Problem::clone)
    }
}

impl Upstream {
    /// Takes one of the gateway's own routes. OpenAI's base ends in their `/v1`, and Anthropic's does not.
    pub(crate) fn url(&self, route: &str) -> Url {
        let route = match self.provider {
            Provider::Anthropic => route,
            Provider::Openai => route.trim_start_matches("/v1"),
        };
        let mut url = self.base.clone();
        url.set_path(&format!("{}{route}", self.base.path().trim_end_matches('/')));
        url
    }

    pub(crate) fn credential(&self) -> Result<(HeaderName, HeaderValue)> {
        let key = self.key.expose_secret();
        let (name, mut value) = match self.provider {
            Provider::Anthropic => (HeaderName::from_static("x-api-key"), HeaderValue::from_str(key)?),
            Provider::Openai => (AUTHORIZATION, HeaderValue::from_str(&format!("Bearer {key}"))?),
        };
        value.set_sensitive(true);
        Ok((name, value))
    }

    /// For what is not an error. Local servers take any word as their key, which must not be cut out of an answer.
    pub(crate) fn without_secret(&self, bytes: Bytes) -> Bytes {
        if self.key.expose_secret().len() >= SHORTEST_SECRET { self.without_key(bytes) } else { bytes }
    }

    /// Some servers quote a key that they reject.
    pub(crate) fn without_key(&self, bytes: Bytes) -> Bytes {
        let key = self.key.expose_secret();
        match String::from_utf8_lossy(&bytes) {
            text if text.contains(key) => text.replace(key, "[key]").into(),
            _ => bytes,
        }
    }
}

/// Made on first use, because loading the certificates takes longer than a small run. It follows no redirect, which
/// could carry a key to another host.
pub(crate) fn client() -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    let client = CLIENT.get_or_init(|| {
        let builder = Client::builder().redirect(redirect::Policy::none()).retry(reqwest::retry::never());
        builder.connect_timeout(Duration::from_secs(20)).build()
    });
    client.as_ref().map_err(|error| anyhow!("cannot set up HTTPS: {error:?}"))
}
