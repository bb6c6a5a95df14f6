//! Describes the three model APIs, and the routes of each that are forwarded.

use rondo_core::models::provider::Provider;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Api {
    Messages,
    Responses,
    Chat,
}

impl Api {
    /// Gives the API of a path, and whether the path is its free counting route.
    pub(super) fn from_path(path: &str) -> Option<(Self, bool)> {
        [Self::Messages, Self::Responses, Self::Chat].into_iter().find_map(|api| {
            let counts = api.counting_route() == Some(path);
            (counts || api.route() == path).then_some((api, counts))
        })
    }

    pub(super) fn provider(self) -> Provider {
        match self {
            Self::Messages => Provider::Anthropic,
            Self::Responses | Self::Chat => Provider::Openai,
        }
    }

    pub(super) fn route(self) -> &'static str {
        match self {
            Self::Messages => "/v1/messages",
            Self::Responses => "/v1/responses",
            Self::Chat => "/v1/chat/completions",
        }
    }

    pub(super) fn counting_route(self) -> Option<&'static str> {
        match self {
            Self::Messages => Some("/v1/messages/count_tokens"),
            Self::Responses => Some("/v1/responses/input_tokens"),
            Self::Chat => None,
        }
    }

    /// Gives the fields that the counting route takes. It rejects the others.
    pub(super) fn counted_fields(self) -> &'static [&'static str] {
        match self {
            Self::Messages => &[
                "model",
                "messages",
                "system",
                "tools",
                "tool_choice",
                "thinking",
                "output_config",
                "context_management",
            ],
            Self::Responses => &["model", "input", "instructions", "tools", "tool_choice", "reasoning", "text"],
            Self::Chat => &[],
        }
    }

    /// Gives the fields that limit a reply's length. The first is the one to add when a request has none.
    pub(super) fn output_fields(self) -> &'static [&'static str] {
        match self {
            Self::Messages => &["max_tokens"],
            Self::Responses => &["max_output_tokens"],
            Self::Chat => &["max_completion_tokens", "max_tokens"],
        }
    }

    /// Gives the output limit of a request that sets none, for a model whose own is not known.
    pub(super) fn default_output(self) -> u64 {
        match self {
            Self::Messages | Self::Responses => 32_000,
            Self::Chat => 16_000,
        }
    }
}
