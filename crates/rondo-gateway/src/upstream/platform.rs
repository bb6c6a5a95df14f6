//! Lists the platforms that host models, and gives the name that each has for a model.

use rondo_core::models::name::ModelName;

/// The clouds know these older models only by their dated names.
const SNAPSHOTS: [(&str, &str); 4] = [
    ("claude-haiku-4-5", "20251001"),
    ("claude-opus-4-1", "20250805"),
    ("claude-opus-4-5", "20251101"),
    ("claude-sonnet-4-5", "20250929"),
];

/// The kind of server that hosts an upstream.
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

impl Platform {
    /// Gives the words that come before the platform's URL in a description.
    pub(super) fn address_prefix(&self) -> &'static str {
        match self {
            Self::Direct => "",
            Self::Bedrock { .. } | Self::Mantle { .. } => "Amazon Bedrock at ",
            Self::Vertex { .. } => "Google Vertex AI at ",
            Self::Azure => "Microsoft Azure at ",
        }
    }

    /// Gives the region whose surcharge applies, unless the model's own name says it.
    pub(super) fn billed_region(&self) -> Option<&str> {
        match self {
            Self::Mantle { region } | Self::Vertex { region } => Some(region),
            Self::Direct | Self::Bedrock { .. } | Self::Azure => None,
        }
    }

    /// Gives the cloud's name for a model. A name that is not the vendor's own is taken to be the cloud's already.
    pub(super) fn model_name(&self, name: &str) -> String {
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
