//! How a request in a provider's own form differs at each cloud: its path, its body and the name of its model.

use anyhow::{Result, ensure};
use bytes::Bytes;
use hyper::HeaderMap;
use rondo_core::{
    definition::{Provider, is_word},
    model_name::ModelName,
};
use serde::Serializer;
use serde_json::{Map, Value};
use url::Url;

use super::Upstream;

/// The clouds know these older models only by their dated names.
const SNAPSHOTS: [(&str, &str); 4] = [
    ("claude-haiku-4-5", "20251001"),
    ("claude-opus-4-1", "20250805"),
    ("claude-opus-4-5", "20251101"),
    ("claude-sonnet-4-5", "20250929"),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Platform {
    /// The provider itself, or any server with the same API, such as OpenRouter, LiteLLM or llama.cpp.
    Direct,
    /// Amazon Bedrock's runtime host, which serves a model from any region of a geography such as `eu`.
    Bedrock {
        geography: String,
    },
    /// Amazon Bedrock's host for one region.
    Mantle {
        region: String,
    },
    Vertex {
        region: String,
    },
    /// Microsoft Foundry or Azure OpenAI.
    Azure,
}

/// One of the provider's own routes.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) path: &'static str,
    pub(crate) only_counts: bool,
    /// Whether the agent added `?beta=true`.
    pub(crate) is_beta: bool,
}

impl Platform {
    /// What comes before its address in a description.
    pub(super) fn address_prefix(&self) -> &'static str {
        match self {
            Self::Direct => "",
            Self::Bedrock { .. } | Self::Mantle { .. } => "Amazon Bedrock at ",
            Self::Vertex { .. } => "Google Vertex AI at ",
            Self::Azure => "Microsoft Azure at ",
        }
    }

    /// The region whose surcharge applies, unless the model's own name says it.
    pub(super) fn billed_region(&self) -> Option<&str> {
        match self {
            Self::Mantle { region } | Self::Vertex { region } => Some(region),
            Self::Direct | Self::Bedrock { .. } | Self::Azure => None,
        }
    }

    /// The cloud's name for a model. A name that is not the vendor's own is taken to be the cloud's already.
    pub(super) fn spell(&self, name: &str) -> String {
        let ModelName { model, date, .. } = ModelName::parse(name);
        let date = date.as_deref().or(SNAPSHOTS.iter().find(|(older, _)| *older == model).map(|(_, date)| *date));
        match (self, date) {
            (Self::Mantle { .. }, _) if name.starts_with("gpt-") => format!("openai.{name}"),
            _ if !name.starts_with("claude-") => name.to_owned(),
            (Self::Mantle { .. }, _) => format!("anthropic.{model}"),
            (Self::Bedrock { geography }, Some(date)) => format!("{geography}.anthropic.{model}-{date}-v1:0"),
            (Self::Bedrock { geography }, None) if model == "claude-opus-4-6" => {
                format!("{geography}.anthropic.{model}-v1")
            }
            (Self::Bedrock { geography }, None) => format!("{geography}.anthropic.{model}"),
            (Self::Vertex { .. }, Some(date)) => format!("{model}@{date}"),
            (Self::Vertex { .. } | Self::Direct | Self::Azure, _) => name.to_owned(),
        }
    }
}

impl Upstream {
    /// The URL and the body with which this upstream takes a request. `model` is its own name for the model.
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
                own_fields.retain(|_| route.only_counts);
                own_fields.push(("anthropic_version", "vertex-2023-10-16".into()));
                headers.remove("anthropic-version");
                match body.get("stream") {
                    _ if route.only_counts => "/models/count-tokens:rawPredict".to_owned(),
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
}
