//! The variables that set up a provider's upstream. The host exports them, and an org saves them as secrets.
//!
//! All but [`DEPLOYMENTS`] are the ones that Claude Code, Codex and the providers' SDKs read.

use crate::models::provider::Provider;

/// The variable that lists `MODEL=DEPLOYMENT` pairs.
pub const DEPLOYMENTS: &str = "RONDO_DEPLOYMENTS";

/// Claude Code's aliases, each with the variable that says which model it stands for.
pub const ALIAS_PINS: [(&str, &str); 4] = [
    ("fable", "ANTHROPIC_DEFAULT_FABLE_MODEL"),
    ("haiku", "ANTHROPIC_DEFAULT_HAIKU_MODEL"),
    ("opus", "ANTHROPIC_DEFAULT_OPUS_MODEL"),
    ("sonnet", "ANTHROPIC_DEFAULT_SONNET_MODEL"),
];

/// The variables that make Claude Code use a cloud.
#[rustfmt::skip]
pub const CLOUD_SWITCHES: [&str; 4] =
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

/// The clouds' credentials for Claude, each with the switch without which it is not used.
pub const CLAUDE_CLOUD_CREDENTIALS: [(&str, &str); 3] = [
    (BEDROCK_TOKEN, "CLAUDE_CODE_USE_BEDROCK"),
    ("ANTHROPIC_FOUNDRY_API_KEY", "CLAUDE_CODE_USE_FOUNDRY"),
    ("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "CLAUDE_CODE_USE_FOUNDRY"),
];
const BEDROCK_TOKEN: &str = "AWS_BEARER_TOKEN_BEDROCK";

#[rustfmt::skip]
const SETTINGS: [&str; 22] = [
    DEPLOYMENTS, "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_WORKSPACE_ID",
    "ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "ANTHROPIC_BEDROCK_REGION_PREFIX",
    "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION",
    "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE",
    "CLAUDE_CODE_SKIP_BEDROCK_AUTH", "CLAUDE_CODE_SKIP_MANTLE_AUTH", "CLAUDE_CODE_SKIP_VERTEX_AUTH",
    "CLAUDE_CODE_SKIP_FOUNDRY_AUTH", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "OPENAI_CUSTOM_HEADERS", "OPENAI_ORGANIZATION", "OPENAI_ORG_ID", "OPENAI_PROJECT", "OPENAI_PROJECT_ID",
    "AZURE_AUTHORITY_HOST",
];

/// A cloud account's own variables. Loops may need them for other work, so they only count as a model's once a cloud
/// has been chosen.
#[rustfmt::skip]
pub const CLOUD_ACCOUNT: [&str; 9] = [
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION",
    "GOOGLE_APPLICATION_CREDENTIALS", "AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET",
];

/// Whether an org means to buy a provider's models itself. It then gets nothing of the operator's for that provider,
/// even if its own set-up is incomplete.
pub fn has_own_upstream(provider: Provider, is_saved: impl Fn(&str) -> bool) -> bool {
    // Bedrock's token serves both providers, and is taken to be for Claude unless the org has also saved an address
    // for OpenAI's models.
    let is_for_the_other = |name: &str| name == BEDROCK_TOKEN && is_saved("AWS_BEDROCK_BASE_URL");
    upstream_selectors(provider).into_iter().any(|name| is_saved(name) && !is_for_the_other(name))
}

/// Lists the credentials, addresses and switches that say where a provider's models are bought.
fn upstream_selectors(provider: Provider) -> Vec<&'static str> {
    let mut names = vec![provider.key_variable(), provider.url_variable()];
    match provider {
        Provider::Anthropic => {
            names.extend(["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"]);
            names.extend(CLOUD_SWITCHES);
            names.extend(CLAUDE_CLOUD_CREDENTIALS.map(|(credential, _)| credential));
        }
        Provider::Openai => {
            names.extend(["CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "AWS_BEDROCK_BASE_URL"]);
            names.extend(["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"]);
        }
    }
    names
}

/// Whether the variable has a model's upstream use a cloud account.
pub fn chooses_a_cloud(name: &str) -> bool {
    CLOUD_SWITCHES.contains(&name) || ["AZURE_OPENAI_ENDPOINT", "AWS_BEDROCK_BASE_URL"].contains(&name)
}

/// Whether the variable serves no other end than reaching models.
pub fn is_only_for_models(name: &str) -> bool {
    let name = name.to_uppercase();
    let mut known =
        Provider::ALL.into_iter().flat_map(upstream_selectors).chain(SETTINGS).chain(ALIAS_PINS.map(|(_, pin)| pin));
    known.any(|known| known == name)
}

/// Whether an upstream may read the variable.
pub fn is_read(name: &str) -> bool {
    is_only_for_models(name) || CLOUD_ACCOUNT.contains(&name)
}
