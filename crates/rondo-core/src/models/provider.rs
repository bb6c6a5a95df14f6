//! The providers whose APIs agents speak.

use crate::string_enum;

string_enum! {
    /// A model provider, which stands for the API that it speaks.
    pub enum Provider { Anthropic, Openai }
}

impl Provider {
    pub const ALL: [Self; 2] = [Self::Anthropic, Self::Openai];

    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Openai => "OPENAI_API_KEY",
        }
    }

    pub fn url_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::Openai => "OPENAI_BASE_URL",
        }
    }
}
