//! Turns a request in a provider's own form into the one that an upstream takes: its URL, its headers and its body.

use anyhow::{Result, ensure};
use bytes::Bytes;
use hyper::{
    HeaderMap,
    header::{AUTHORIZATION, HeaderValue},
};
use reqwest::RequestBuilder;
use rondo_core::{
    models::{name::ModelName, provider::Provider},
    text::is_word,
};
use secrecy::SecretString;
use serde::Serializer;
use serde_json::{Map, Value};
use url::Url;

use super::{Platform, Redactor, auth::Auth, configured_url::ConfiguredUrl, variables::Deployment};

pub(super) const BETA_HEADER: &str = "anthropic-beta";

/// The server that takes one provider's requests, with its credentials.
#[derive(Clone)]
pub(crate) struct Upstream {
    pub(crate) provider: Provider,
    pub(crate) platform: Platform,
    pub(super) base: ConfiguredUrl,
    pub(super) auth: Auth,
    /// The extra headers that are added to each request. Those that hold a credential are marked as sensitive.
    pub(super) headers: HeaderMap,
    /// The models that the upstream knows by another name.
    pub(super) deployments: Vec<Deployment>,
    /// The settings that the agent itself must know. None of them is secret.
    pub(super) agent_variables: Vec<(String, String)>,
    /// The credentials, each after the name of its variable.
    pub(super) credentials: Vec<(&'static str, SecretString)>,
    /// The org whose secrets configure this upstream, or `None` for the operator's.
    pub(super) org: Option<String>,
}

/// A route of the provider's own API.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) path: &'static str,
    /// Whether the route only counts a request's tokens, which is free.
    pub(crate) is_token_count: bool,
    /// Whether the agent added `?beta=true`.
    pub(crate) is_beta: bool,
}

impl Upstream {
    /// Turns a request in the provider's own form into the one to send, and gives the redactor for its answer.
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

    /// Gives the URL and the body with which this upstream takes a request. `model` is the upstream's name for the
    /// model.
    pub(super) fn translate(
        &self,
        route: Route,
        model: &str,
        headers: &mut HeaderMap,
        body: &Map<String, Value>,
    ) -> Result<(Url, Bytes)> {
        let mut own_fields = vec![("model", Value::from(model))];
        let path = match (&self.platform, self.provider) {
            (Platform::Vertex { .. }, _) => {
                // The agent must not be able to steer the path to another project.
                ensure!(is_word(model, "-_.@"), "`{model}` is not the name of a model on Vertex AI");
                own_fields.retain(|_| route.is_token_count);
                own_fields.push(("anthropic_version", "vertex-2023-10-16".into()));
                headers.remove("anthropic-version");
                match body.get("stream") {
                    _ if route.is_token_count => "/models/count-tokens:rawPredict".to_owned(),
                    Some(Value::Bool(true)) => format!("/models/{model}:streamRawPredict"),
                    _ => format!("/models/{model}:rawPredict"),
                }
            }
            (_, Provider::Anthropic) => route.path.to_owned(),
            // OpenAI's base ends in their `/v1`, and Anthropic's does not.
            (_, Provider::Openai) => route.path.trim_start_matches("/v1").to_owned(),
        };
        let mut url = self.base.joined(&path).url;
        if route.is_beta && !matches!(self.platform, Platform::Vertex { .. }) {
            url.query_pairs_mut().append_pair("beta", "true");
        }
        // The body may be large, so it is written out without being copied first.
        let is_replaced = |name: &str| name == "model" || own_fields.iter().any(|(own, _)| *own == name);
        let kept = body.iter().map(|(name, value)| (name.as_str(), value)).filter(|(name, _)| !is_replaced(name));
        let mut json = serde_json::Serializer::new(Vec::new());
        json.collect_map(own_fields.iter().map(|(name, value)| (*name, value)).chain(kept))?;
        Ok((url, json.into_inner().into()))
    }

    /// Adds the extra headers. They replace the agent's, except for the betas, since the agent's request relies on its
    /// own.
    fn add_headers(&self, headers: &mut HeaderMap) -> Result<()> {
        let betas = [&*headers, &self.headers].into_iter().flat_map(|headers| headers.get_all(BETA_HEADER));
        let betas = betas.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
        headers.extend(self.headers.clone());
        if !betas.is_empty() {
            headers.insert(BETA_HEADER, betas.try_into()?);
        }
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        Ok(())
    }

    /// Gives the name by which this upstream knows a model.
    pub(super) fn wire_name(&self, model: &str) -> String {
        self.deployment(model).map_or_else(|| self.platform.model_name(model), |deployment| deployment.name.clone())
    }

    /// Finds a model's deployment under any spelling, because Claude Code may add a date to the name that the owner has
    /// mapped.
    pub(super) fn deployment(&self, name: &str) -> Option<&Deployment> {
        let exact = self.deployments.iter().find(|deployment| name == deployment.model || name == deployment.name);
        exact.or_else(|| self.deployments.iter().find(|deployment| ModelName::are_one_claude(&deployment.model, name)))
    }

    /// Whether this is OpenAI's own API. Other servers with the same API may refuse what only OpenAI knows.
    pub(crate) fn is_openai_itself(&self) -> bool {
        self.base.url.host_str().is_some_and(|host| host.ends_with("api.openai.com"))
    }

    pub(crate) fn is_openrouter(&self) -> bool {
        self.base.url.host_str().is_some_and(|host| host == "openrouter.ai" || host.ends_with(".openrouter.ai"))
    }
}
