//! The many spellings of one model's name.
//!
//! Clouds and routers put a vendor or a region in front of a name, and a date or a version after it.
//! `us.anthropic.claude-haiku-4-5-20251001-v1:0`, `claude-haiku-4-5@20251001` and `anthropic/claude-haiku-4.5` all mean
//! `claude-haiku-4-5`.

use std::sync::LazyLock;

use regex::Regex;

use crate::definition::Provider;

static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xs)
        ^(?:.*/)?                                                     # A router's path, or an ARN.
        (?:(?:(?<region>[a-z-]+)\.)?(?:anthropic|openai)\.)?          # Bedrock's region and vendor.
        (?<model>.*?)
        (?:-latest|@default|[-@](?<date>[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2}))?
        (?:-v[0-9](?::[0-9])?)?                                       # Bedrock's version.
        (?:\[1m\])?                                                   # Claude Code's mark for a long context.
        $";
    Regex::new(pattern).expect("the pattern is well formed")
});

/// Who sells a model. One with open weights, which anyone may serve, has no vendor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Vendor {
    Listed(Provider),
    /// It serves its models only for money, but the built-in table has none of them.
    Other,
}

#[derive(Debug, PartialEq)]
pub struct ModelName {
    /// As the vendor spells it, with no date.
    pub model: String,
    pub date: Option<String>,
    /// The part of the world from which it asks Bedrock to serve it, such as `eu` or `global`.
    pub region: Option<String>,
}

impl ModelName {
    pub fn parse(name: &str) -> Self {
        let name = name.to_lowercase();
        let parts = SPELLING.captures(&name).expect("the pattern matches any text");
        let model = &parts["model"];
        Self {
            // Routers write Claude's versions with a dot.
            model: if model.starts_with("claude") { model.replace('.', "-") } else { model.to_owned() },
            date: parts.name("date").map(|date| date.as_str().to_owned()),
            region: parts.name("region").map(|region| region.as_str().to_owned()),
        }
    }

    pub(crate) fn vendor(&self) -> Option<Vendor> {
        let mut words = self.model.split(['-', ':', '_']);
        let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let is_o_series = first.strip_prefix('o').is_some_and(|number| number.parse::<u8>().is_ok());
        match first {
            "claude" => Some(Vendor::Listed(Provider::Anthropic)),
            "gpt" if second == "oss" => None,
            "gpt" | "chatgpt" | "codex" => Some(Vendor::Listed(Provider::Openai)),
            "gemini" | "grok" => Some(Vendor::Other),
            _ => is_o_series.then_some(Vendor::Listed(Provider::Openai)),
        }
    }

    /// OpenAI's `pro` models cost several times as much as any other.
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
            "anthropic.claude-haiku-4-5",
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
        assert_eq!(["gpt-oss:20b", "qwen/qwen3-coder", "olmo-3", "local", ""].map(vendor), [None; 5]);
        assert_eq!(["o3", "gpt-9", "openai/codex-max"].map(vendor), [Some(Vendor::Listed(Provider::Openai)); 3]);
    }
}
