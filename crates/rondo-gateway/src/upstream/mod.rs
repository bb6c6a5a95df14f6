//! Where each provider's models are bought.
//!
//! An agent always speaks the provider's own API to the gateway. An upstream adds what differs between sellers: the
//! endpoint, the authentication and the names of models.

mod auth;
mod endpoint;
mod oauth;
mod pricing;
mod redact;
mod sellers;
mod variables;

use anyhow::Result;
use hyper::{
    HeaderMap,
    header::{AUTHORIZATION, HeaderValue},
};
use reqwest::{Client, RequestBuilder};
use rondo_core::{
    definition::Provider, model_name::ModelName, model_variables, problem::Problem, rejection::UpstreamVariables,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};
use url::Url;

use self::{auth::Auth, variables::Variables};
pub(crate) use self::{
    endpoint::{Platform, Route},
    oauth::TokenRefused,
    redact::Redactor,
};
use crate::{client, proxy};

const BETAS: &str = "anthropic-beta";

#[derive(Clone)]
pub struct Upstreams {
    anthropic: Result<Upstream, Problem>,
    openai: Result<Upstream, Problem>,
}

/// What an org has saved in place of the host's variables.
pub struct OrgVariables<'a> {
    pub org: &'a str,
    pub value: &'a dyn Fn(&str) -> Option<String>,
    /// Whether the URL that a variable gives may be at a private address.
    pub may_be_private: &'a dyn Fn(&str, &Url) -> bool,
}

#[derive(Clone)]
pub(crate) struct Upstream {
    pub(crate) provider: Provider,
    pub(crate) platform: Platform,
    base: Address,
    auth: Auth,
    /// Added to each request. Those that hold a credential are marked as sensitive.
    headers: HeaderMap,
    /// Each model's name, and the name that the seller knows it by.
    deployments: Vec<(String, String)>,
    /// Settings that the agent itself must know. None of them is secret.
    agent_variables: Vec<(String, String)>,
    /// Each credential, after the name of its variable.
    credentials: Vec<(&'static str, SecretString)>,
    /// Whose it is, unless the operator's.
    org: Option<String>,
}

#[derive(Clone)]
struct Address {
    url: Url,
    /// The variable that gives it, or would.
    variable: &'static str,
    may_be_private: bool,
}

impl Upstreams {
    /// Reads this process's variables.
    pub fn of_host() -> Self {
        Self::new(|name| std::env::var(name).ok())
    }

    pub fn new(value: impl Fn(&str) -> Option<String>) -> Self {
        let [anthropic, openai] = Provider::ALL.map(|provider| sellers::read(provider, Variables::of_host(&value)));
        Self { anthropic, openai }
    }

    /// An org that chooses a provider's upstream gets all of it from its own secrets, so that the operator's key never
    /// goes to an org's address.
    pub fn for_org(&self, saved: &OrgVariables<'_>) -> Self {
        let [anthropic, openai] = Provider::ALL.map(|provider| {
            if !model_variables::has_own_upstream(provider, |name| (saved.value)(name).is_some()) {
                return self.get(provider).cloned();
            }
            let remedy = "set it with `rondo secrets set`, or delete the org's other secrets for this provider";
            let own = sellers::read(provider, Variables::of_org(saved));
            let own = own.map_err(|problem| Problem::new(problem.message, remedy))?;
            Ok(Upstream { org: Some(saved.org.to_owned()), ..own })
        });
        Self { anthropic, openai }
    }

    /// Equal for all runs that share the provider's key.
    pub fn credential_name(&self, provider: Provider) -> String {
        let org = self.get(provider).ok().and_then(|upstream| upstream.org.as_ref());
        org.map_or(provider.to_string(), |org| format!("{provider} {org}"))
    }

    pub fn check(&self, provider: Provider) -> Result<(), Problem> {
        self.get(provider).map(drop)
    }

    /// Says in words which upstream would be used, with no secret in them.
    pub fn describe(&self, provider: Provider) -> Result<String, Problem> {
        let Upstream { platform, base, auth, headers, .. } = self.get(provider)?;
        let mut words = format!(
            "{}{}, with {}",
            platform.address_prefix(),
            base.url.origin().ascii_serialization(),
            auth.variable()
        );
        if !headers.is_empty() {
            let names: Vec<&str> = headers.keys().map(|name| name.as_str()).collect();
            words += &format!(" and the headers {}", names.join(", "));
        }
        if let Some(proxy) = proxy::for_url(base.url.as_str()) {
            words += &format!(", through the proxy {}", proxy.address());
        }
        Ok(words)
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

    fn usable(&self) -> impl Iterator<Item = &Upstream> {
        [&self.anthropic, &self.openai].into_iter().flatten()
    }
}

impl Upstream {
    /// Takes a request in the provider's own form, and gives the one to send, with what to hide in its answer.
    pub(crate) async fn request(
        &self,
        route: Route,
        mut headers: HeaderMap,
        body: &Map<String, Value>,
    ) -> Result<(RequestBuilder, Redactor)> {
        let model = self.wire_name(body.get("model").and_then(Value::as_str).unwrap_or_default());
        let (url, body) = self.translate(route, &model, &mut headers, body)?;
        self.add_headers(&mut headers)?;
        // The builder turns a login in the base URL into a header. A credential that needs the same header wins.
        let (client, request) = self.base.client().await?.post(url).build_split();
        let mut request = request.map_err(reqwest::Error::without_url)?;
        let login = std::mem::replace(request.headers_mut(), headers).remove(AUTHORIZATION);
        let mut secrets = Vec::from_iter(self.auth.apply(&mut request, &body).await?);
        if let Some(login) = login {
            secrets.push(login.to_str()?.trim_start_matches("Basic ").into());
            secrets.extend(self.base.url.password().map(SecretString::from));
            request.headers_mut().entry(AUTHORIZATION).or_insert(login);
        }
        *request.body_mut() = Some(body.into());
        let redactor = Redactor::new(self.credentials.iter().map(|(_, value)| value).chain(&secrets), &self.headers);
        Ok((RequestBuilder::from_parts(client, request), redactor))
    }

    /// The extra headers replace the agent's, except for the betas, since the agent's request relies on its own.
    fn add_headers(&self, headers: &mut HeaderMap) -> Result<()> {
        let betas = [&*headers, &self.headers].into_iter().flat_map(|headers| headers.get_all(BETAS));
        let betas = betas.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
        headers.extend(self.headers.clone());
        if !betas.is_empty() {
            headers.insert(BETAS, betas.try_into()?);
        }
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        Ok(())
    }

    fn wire_name(&self, model: &str) -> String {
        self.deployment(model).map_or_else(|| self.platform.spell(model), |(_, deployment)| deployment.clone())
    }

    /// Claude Code may add a date to the name that the owner has mapped, so any spelling finds its deployment.
    fn deployment(&self, name: &str) -> Option<&(String, String)> {
        let exact = self.deployments.iter().find(|(model, deployment)| name == model || name == deployment);
        exact.or_else(|| self.deployments.iter().find(|(model, _)| ModelName::are_one_claude(model, name)))
    }

    /// Other servers with the same API may refuse what only OpenAI knows.
    pub(crate) fn is_openai_itself(&self) -> bool {
        self.base.url.host_str().is_some_and(|host| host.ends_with("api.openai.com"))
    }

    pub(crate) fn is_openrouter(&self) -> bool {
        self.base.url.host_str().is_some_and(|host| host == "openrouter.ai" || host.ends_with(".openrouter.ai"))
    }
}

impl Address {
    async fn client(&self) -> Result<&'static Client> {
        client::for_url(&self.url, self.may_be_private).await
    }

    /// The same server, with more added to the path.
    fn joined(&self, more: &str) -> Self {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{more}", self.url.path().trim_end_matches('/')));
        Self { url, ..*self }
    }

    /// The same, unless its path ends in `ending` already.
    fn ending_in(&self, ending: &str) -> Self {
        self.without_ending(ending).joined(ending)
    }

    fn without_ending(&self, ending: &str) -> Self {
        let mut url = self.url.clone();
        url.set_path(self.url.path().trim_end_matches('/').trim_end_matches(ending));
        Self { url, ..*self }
    }
}

#[cfg(test)]
mod tests;
