//! The many spellings of one model's name.
//!
//! Clouds and routers put a vendor or a region in front of a name, and a date or a version after it.
//! `us.anthropic.claude-haiku-4-5-20251001-v1:0`, `claude-haiku-4-5@20251001` and `anthropic/claude-haiku-4.5` all mean
//! `claude-haiku-4-5`.

use std::sync::LazyLock;

use regex::Regex;

use crate::models::provider::Provider;

static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xs)
        ^(?:.*/)?                                                     # A router's path, or an ARN.
        (?:(?:(?<region>[a-z-]+)\.)?(?:anthropic|openai)\.)?          # Bedrock's region and vendor.
        (?<model>.*?)
        (?:-v[0-9])?                                                  # Vertex AI's version.
        (?:-latest|@default|[-@](?<date>[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2}))?
        (?:-v[0-9](?::[0-9](?::[0-9]+k)?)?)?                          # Bedrock's version and context.
        (?:\[1m\])?                                                   # Claude Code's mark for a long context.
        $";
    Regex::new(pattern).expect("the pattern is well formed")
});

/// The pattern of a name such as `claude-4.5-sonnet`. Routers write that, although since Claude 4 the family comes
/// before the version.
static VERSION_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^claude-(?<version>[4-9](?:[.-][0-9])?)-(?<family>[a-z]+)$").expect("the pattern is well formed")
});

/// Who sells a model. One with open weights, which anyone may serve, has no vendor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Vendor {
    Listed(Provider),
    /// A vendor that serves its models only for money, but has none in the built-in table.
    Other,
}

#[derive(Debug, PartialEq)]
pub struct ModelName {
    /// The name as the vendor spells it, with no date.
    pub model: String,
    pub date: Option<String>,
    /// The part of the world from which the name asks Bedrock to serve the model, such as `eu` or `global`.
    pub region: Option<String>,
}

impl ModelName {
    pub fn parse(name: &str) -> Self {
        let name = name.to_lowercase();
        let parts = SPELLING.captures(&name).expect("the pattern matches any text");
        let model = VERSION_FIRST.replace(&parts["model"], "claude-$family-$version");
        Self {
            // Routers write Claude's versions with a dot.
            model: if model.starts_with("claude") { model.replace('.', "-") } else { model.into_owned() },
            date: parts.name("date").map(|date| date.as_str().to_owned()),
            region: parts.name("region").map(|region| region.as_str().to_owned()),
        }
    }

    /// Whether both names spell one model of Claude's. Other vendors sell different models under such spellings.
    pub fn are_one_claude(first: &str, second: &str) -> bool {
        let model = Self::parse(first).model;
        model.starts_with("claude-") && model == Self::parse(second).model
    }

    /// Guesses the vendor. A router's own names, such as `bedrock-claude-sonnet` or `azure-gpt-5`, have the vendor's
    /// word anywhere.
    pub(crate) fn vendor(&self) -> Option<Vendor> {
        let words: Vec<&str> = self.model.split(['-', ':', '_', '.']).collect();
        let is_o_series = |word: &str| word.strip_prefix('o').is_some_and(|number| number.parse::<u8>().is_ok());
        // People also leave out the hyphen, as in `gpt4o`. GPT-2 has open weights.
        let is_gpt = |word: &str| {
            let version = word.strip_prefix("gpt").and_then(|rest| rest.trim_end_matches('o').parse::<u8>().ok());
            version.is_some_and(|version| version != 2)
        };
        words.iter().find_map(|&word| match word {
            "claude" | "fable" | "haiku" | "opus" | "sonnet" => Some(Vendor::Listed(Provider::Anthropic)),
            "gpt" if words.contains(&"oss") => None,
            "gpt" | "chatgpt" | "codex" => Some(Vendor::Listed(Provider::Openai)),
            "gemini" | "grok" => Some(Vendor::Other),
            _ => (is_gpt(word) || is_o_series(word)).then_some(Vendor::Listed(Provider::Openai)),
        })
    }

    /// Whether this is one of OpenAI's `pro` models, which cost several times as much as any other.
    pub(crate) fn is_pro(&self) -> bool {
        self.vendor() == Some(Vendor::Listed(Provider::Openai))
            && self.model.split(['-', ':']).any(|word| word == "pro")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cloud_and_router_spellings_mean_the_vendors_own() {
        for name in [
            "Claude-Haiku-4-5",
            "claude-haiku-4-5-20251001",
            "claude-haiku-4-5@20251001",
            "claude-haiku-4-5-latest",
            "claude-haiku-4-5[1m]",
            "claude-haiku-4-5-v2@20251001",
            "anthropic.claude-haiku-4-5",
            "anthropic.claude-haiku-4-5-20251001-v1:0:200k",
            "anthropic/claude-4.5-haiku-20251001",
            "openrouter/anthropic/claude-haiku-4.5",
            "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-haiku-4-5-v1",
        ] {
            assert_eq!(ModelName::parse(name).model, "claude-haiku-4-5", "{name}");
        }
        for name in ["azure/gpt-5.4", "openai.gpt-5.4", "gpt-5.4-2026-03-05"] {
            assert_eq!(ModelName::parse(name).model, "gpt-5.4");
        }
    }

    #[test]
    fn open_weights_have_no_vendor() {
        let vendor = |name| ModelName::parse(name).vendor();
        assert_eq!(["gpt-oss:20b", "qwen/qwen3-coder", "olmo-3", "gpt2", "local", ""].map(vendor), [None; 6]);
        let of_openai = ["o3", "o10", "gpt-9", "openai/codex-max", "azure-gpt-5", "team_gpt4o"];
        assert_eq!(of_openai.map(vendor), [Some(Vendor::Listed(Provider::Openai)); 6]);
        let of_anthropic = ["bedrock-claude-sonnet-5-5", "prod-opus"];
        assert_eq!(of_anthropic.map(vendor), [Some(Vendor::Listed(Provider::Anthropic)); 2]);
    }
}
