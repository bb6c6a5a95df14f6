//! Holds each provider's upstream, for the operator or for one org.

use rondo_core::{
    models::{self, provider::Provider},
    problem::Problem,
    run::rejection::UpstreamVariables,
};
use secrecy::ExposeSecret;

use super::{OrgVariables, Upstream, setup, variables::Variables};
use crate::proxy;

/// Each provider's upstream, or the problem that makes it unusable.
#[derive(Clone)]
pub struct Upstreams {
    anthropic: Result<Upstream, Problem>,
    openai: Result<Upstream, Problem>,
}

impl Upstreams {
    /// Reads this process's variables.
    pub fn of_host() -> Self {
        Self::new(|name| std::env::var(name).ok())
    }

    pub fn new(value: impl Fn(&str) -> Option<String>) -> Self {
        let [anthropic, openai] = Provider::ALL.map(|provider| setup::read(provider, Variables::of_host(&value)));
        Self { anthropic, openai }
    }

    /// Gives the upstreams of an org. An org that chooses a provider's upstream gets all of it from its own secrets, so
    /// that the operator's key never goes to an org's address.
    pub fn for_org(&self, saved: &OrgVariables<'_>) -> Self {
        let [anthropic, openai] = Provider::ALL.map(|provider| {
            if !models::variables::has_own_upstream(provider, |name| (saved.value)(name).is_some()) {
                return self.get(provider).cloned();
            }
            let remedy = "set it with `rondo secrets set`, or delete the org's other secrets for this provider";
            let own = setup::read(provider, Variables::of_org(saved));
            let own = own.map_err(|problem| Problem::new(problem.message, remedy))?;
            Ok(Upstream { org: Some(saved.org.to_owned()), ..own })
        });
        Self { anthropic, openai }
    }

    /// Gives a name that is equal for all runs that share the provider's key.
    pub fn credential_name(&self, provider: Provider) -> String {
        let org = self.get(provider).ok().and_then(|upstream| upstream.org.as_ref());
        org.map_or(provider.to_string(), |org| format!("{provider} {org}"))
    }

    /// Lists the providers whose upstream is an org's own, and not the operator's.
    pub fn of_the_org(&self) -> Vec<Provider> {
        let is_own = |provider: &Provider| self.get(*provider).is_ok_and(|upstream| upstream.org.is_some());
        Provider::ALL.into_iter().filter(is_own).collect()
    }

    pub fn check(&self, provider: Provider) -> Result<(), Problem> {
        self.get(provider).map(drop)
    }

    /// Says in words which upstream would be used, with no secret in them.
    pub fn describe(&self, provider: Provider) -> Result<String, Problem> {
        let Upstream { platform, base, auth, headers, .. } = self.get(provider)?;
        let mut description = format!(
            "{}{}, with {}",
            platform.address_prefix(),
            base.url.origin().ascii_serialization(),
            auth.variable()
        );
        if !headers.is_empty() {
            let names: Vec<&str> = headers.keys().map(|name| name.as_str()).collect();
            description += &format!(" and the headers {}", names.join(", "));
        }
        if let Some(proxy) = proxy::for_url(base.url.as_str()) {
            description += &format!(", through the proxy {}", proxy.address());
        }
        Ok(description)
    }

    pub fn variables(&self, provider: Provider) -> UpstreamVariables {
        match self.get(provider) {
            Ok(upstream) => UpstreamVariables { credential: upstream.auth.variable(), address: upstream.base.variable },
            Err(_) => UpstreamVariables { credential: provider.key_variable(), address: provider.url_variable() },
        }
    }

    /// Whether a variable with this value is a credential of one of the upstreams.
    pub fn has_credential(&self, name: &str, value: &str) -> bool {
        let mut credentials = self.usable().flat_map(|upstream| &upstream.credentials);
        credentials.any(|(variable, own)| *variable == name && own.expose_secret() == value.trim())
    }

    pub(crate) fn agent_variables(&self) -> impl Iterator<Item = (String, String)> {
        self.usable().flat_map(|upstream| upstream.agent_variables.iter().cloned())
    }

    pub(crate) fn get(&self, provider: Provider) -> Result<&Upstream, Problem> {
        let upstream = match provider {
            Provider::Anthropic => &self.anthropic,
            Provider::Openai => &self.openai,
        };
        upstream.as_ref().map_err(Problem::clone)
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = &Upstream> {
        [&self.anthropic, &self.openai].into_iter().flatten()
    }
}
