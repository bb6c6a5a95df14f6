//! The variables that set up a provider's upstream. The host exports them, and an org saves them as secrets.
//!
//! All but [`DEPLOYMENTS`] are the ones that Claude Code, Codex and the providers' SDKs read.

use crate::definition::Provider;

/// Lists `MODEL=DEPLOYMENT` pairs.
pub const DEPLOYMENTS: &str = "RONDO_DEPLOYMENTS";

/// Each of Claude Code's aliases, and the variable that says which model it stands for.
pub const ALIAS_PINS: [(&str, &str); 4] = [
    ("fable", "ANTHROPIC_DEFAULT_FABLE_MODEL"),
    ("haiku", "ANTHROPIC_DEFAULT_HAIKU_MODEL"),
    ("opus", "ANTHROPIC_DEFAULT_OPUS_MODEL"),
    ("sonnet", "ANTHROPIC_DEFAULT_SONNET_MODEL"),
];

#[rustfmt::skip]
pub const CLOUD_SWITCHES: [&str; 4] =
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

#[rustfmt::skip]
const SETTINGS: [&str; 29] = [
    DEPLOYMENTS, "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_WORKSPACE_ID", "CLAUDE_CODE_OAUTH_TOKEN",
    "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_BEARER_TOKEN_BEDROCK",
    "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION",
    "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "CLAUDE_CODE_SKIP_BEDROCK_AUTH", "CLAUDE_CODE_SKIP_MANTLE_AUTH", "CLAUDE_CODE_SKIP_VERTEX_AUTH",
    "CLAUDE_CODE_SKIP_FOUNDRY_AUTH", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "ANTHROPIC_BEDROCK_REGION_PREFIX",
    "OPENAI_CUSTOM_HEADERS", "OPENAI_ORGANIZATION", "OPENAI_ORG_ID", "OPENAI_PROJECT", "OPENAI_PROJECT_ID",
    "CODEX_ACCESS_TOKEN", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_AUTHORITY_HOST",
];

/// A cloud account's own variables. Loops may need them for other work, so they only count as a model's once a cloud
/// has been chosen.
#[rustfmt::skip]
pub const CLOUD_ACCOUNT: [&str; 9] = [
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION",
    "GOOGLE_APPLICATION_CREDENTIALS", "AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET",
];

/// The variables that choose an upstream. An org that saves one of them gets nothing of the operator's for the provider.
pub fn choosing(provider: Provider) -> Vec<&'static str> {
    let more: &[&str] = match provider {
        Provider::Anthropic => &[&["ANTHROPIC_AUTH_TOKEN"][..], &CLOUD_SWITCHES].concat(),
        Provider::Openai => &["CODEX_API_KEY", "AZURE_OPENAI_ENDPOINT", "AWS_BEDROCK_BASE_URL"],
    };
    [&[provider.key_variable(), provider.url_variable()], more].concat()
}

/// Whether the variable has a model's upstream use a cloud account.
pub fn chooses_a_cloud(name: &str) -> bool {
    CLOUD_SWITCHES.contains(&name) || ["AZURE_OPENAI_ENDPOINT", "AWS_BEDROCK_BASE_URL"].contains(&name)
}

/// Whether the variable serves no other end than reaching models.
pub fn is_only_for_models(name: &str) -> bool {
    let name = name.to_uppercase();
    let mut known = Provider::ALL.into_iter().flat_map(choosing).chain(SETTINGS).chain(ALIAS_PINS.map(|(_, pin)| pin));
    known.any(|known| known == name)
}

/// Whether an upstream may read the variable.
pub fn is_read(name: &str) -> bool {
    is_only_for_models(name) || CLOUD_ACCOUNT.contains(&name)
}
