//! Builds an upstream from its variables: which platform they choose, at which URL, and with which credentials.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rondo_core::{
    models::{
        provider::Provider,
        variables::{ALIAS_PINS, CLAUDE_CLOUD_CREDENTIALS},
    },
    problem::Problem,
};

use super::{Platform, Upstream, auth::Auth, configured_url::ConfiguredUrl, oauth::TokenSource, variables::Variables};

const NO_BETAS: &str = "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS";
const AZURE_OPENAI_CREDENTIALS: [&str; 2] = ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"];

/// The part of an upstream that depends on its platform.
struct Backend {
    platform: Platform,
    base: ConfiguredUrl,
    auth: Auth,
}

pub(super) fn read(provider: Provider, mut variables: Variables<'_>) -> Result<Upstream, Problem> {
    let Backend { platform, base, auth } = match provider {
        Provider::Anthropic => anthropic_backend(&mut variables)?,
        Provider::Openai => openai_backend(&mut variables)?,
    };
    let headers = match provider {
        Provider::Anthropic => {
            variables.headers("ANTHROPIC_CUSTOM_HEADERS", &[("anthropic-workspace-id", "ANTHROPIC_WORKSPACE_ID")])?
        }
        Provider::Openai => variables.headers(
            "OPENAI_CUSTOM_HEADERS",
            &[
                ("openai-organization", "OPENAI_ORG_ID"),
                ("openai-organization", "OPENAI_ORGANIZATION"),
                ("openai-project", "OPENAI_PROJECT_ID"),
                ("openai-project", "OPENAI_PROJECT"),
            ],
        )?,
    };
    let mut agent_variables = Vec::new();
    if provider == Provider::Anthropic {
        agent_variables.extend(ALIAS_PINS.iter().filter_map(|(_, pin)| Some((pin.to_string(), variables.text(pin)?))));
        // Claude Code takes the gateway for Anthropic itself, and a cloud refuses the betas that it does not have.
        if platform != Platform::Direct || variables.is_on(NO_BETAS) {
            agent_variables.push((NO_BETAS.to_owned(), "1".to_owned()));
        }
    }
    let deployments = variables.deployments()?;
    let credentials = variables.credentials;
    Ok(Upstream { provider, platform, base, auth, headers, deployments, agent_variables, credentials, org: None })
}

fn anthropic_backend(variables: &mut Variables<'_>) -> Result<Backend, Problem> {
    if variables.is_on("CLAUDE_CODE_USE_MANTLE") {
        let region = aws_region(variables)?;
        let default = format!("https://bedrock-mantle.{region}.api.aws/anthropic");
        let base = variables.address("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", &default)?.without_ending("/v1");
        let auth = unless_skipped(variables, "CLAUDE_CODE_SKIP_MANTLE_AUTH", |variables| {
            aws(variables, "bedrock-mantle", &region)
        })?;
        Ok(Backend { platform: Platform::Mantle { region }, base, auth })
    } else if variables.is_on("CLAUDE_CODE_USE_BEDROCK") {
        let region = aws_region(variables)?;
        let default = format!("https://bedrock-runtime.{region}.amazonaws.com");
        let base = variables.address("ANTHROPIC_BEDROCK_BASE_URL", &default)?.ending_in("/anthropic");
        let auth =
            unless_skipped(variables, "CLAUDE_CODE_SKIP_BEDROCK_AUTH", |variables| aws(variables, "bedrock", &region))?;
        let geography =
            variables.word("ANTHROPIC_BEDROCK_REGION_PREFIX")?.unwrap_or_else(|| geography_of(&region).into());
        Ok(Backend { platform: Platform::Bedrock { geography }, base, auth })
    } else if variables.is_on("CLAUDE_CODE_USE_VERTEX") {
        vertex(variables)
    } else if variables.is_on("CLAUDE_CODE_USE_FOUNDRY") {
        foundry(variables)
    } else {
        // Anthropic's base has no `/v1`, but OpenAI's has, so people often add one.
        let base = variables.address("ANTHROPIC_BASE_URL", "https://api.anthropic.com")?.without_ending("/v1");
        Ok(Backend { platform: Platform::Direct, base, auth: anthropic_key(variables)? })
    }
}

fn openai_backend(variables: &mut Variables<'_>) -> Result<Backend, Problem> {
    let key_name = ["OPENAI_API_KEY", "CODEX_API_KEY"].into_iter().find(|name| variables.text(name).is_some());
    let base = variables.address("OPENAI_BASE_URL", "https://api.openai.com/v1")?;
    if let Some(name) = key_name {
        if variables.text(name).is_some_and(|key| is_chatgpt_token(&key)) {
            return Err(subscription_refused(name, "ChatGPT", "OPENAI_API_KEY"));
        }
        let is_azure = base.url.host_str().is_some_and(|host| host.ends_with(".azure.com"));
        let auth = Auth::bearer(variables, name)?.ok_or_else(|| no_key(name))?;
        Ok(Backend { platform: if is_azure { Platform::Azure } else { Platform::Direct }, base, auth })
    } else if variables.text("AZURE_OPENAI_ENDPOINT").is_some() {
        let base = variables.address("AZURE_OPENAI_ENDPOINT", "")?.without_ending("/v1").ending_in("/openai");
        let auth =
            azure(variables, "api-key", AZURE_OPENAI_CREDENTIALS, "https://cognitiveservices.azure.com/.default")?;
        Ok(Backend { platform: Platform::Azure, base: base.joined("/v1"), auth })
    } else if variables.text("AWS_BEDROCK_BASE_URL").is_some() {
        let region = aws_region(variables)?;
        let auth = aws(variables, "bedrock-mantle", &region)?;
        Ok(Backend {
            platform: Platform::Mantle { region },
            base: variables.address("AWS_BEDROCK_BASE_URL", "")?,
            auth,
        })
    } else if let Some(name) = AZURE_OPENAI_CREDENTIALS.iter().find(|name| variables.text(name).is_some()) {
        let remedy = "export it, like https://RESOURCE.openai.azure.com";
        Err(Problem::new(format!("{name} is set, but AZURE_OPENAI_ENDPOINT is not"), remedy))
    } else if variables.text("CODEX_ACCESS_TOKEN").is_some() {
        Err(subscription_refused("CODEX_ACCESS_TOKEN", "ChatGPT", "OPENAI_API_KEY"))
    } else {
        Err(no_key("OPENAI_API_KEY"))
    }
}

/// Reads the credentials for Anthropic's own API. Where both a key and a token are set, both are sent, as Anthropic's
/// SDKs do.
fn anthropic_key(variables: &mut Variables<'_>) -> Result<Auth, Problem> {
    let is_subscription = |name: &&str| variables.text(name).is_some_and(|token| token.starts_with("sk-ant-oat"));
    let refused = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"].into_iter().find(is_subscription);
    let token = match refused {
        Some(name @ "ANTHROPIC_API_KEY") => return Err(subscription_refused(name, "Claude", name)),
        Some(_) => None,
        None => Auth::bearer(variables, "ANTHROPIC_AUTH_TOKEN")?,
    };
    let key = Auth::header(variables, "x-api-key", "ANTHROPIC_API_KEY")?;
    let refused = refused.or(variables.text("CLAUDE_CODE_OAUTH_TOKEN").map(|_| "CLAUDE_CODE_OAUTH_TOKEN"));
    let unused = CLAUDE_CLOUD_CREDENTIALS.into_iter().find(|(credential, _)| variables.text(credential).is_some());
    token.into_iter().chain(key).reduce(Auth::and).ok_or_else(|| match (refused, unused) {
        (Some(name), _) => subscription_refused(name, "Claude", "ANTHROPIC_API_KEY"),
        (None, Some((credential, switch))) => {
            Problem::new(format!("{credential} is set, but {switch} is not"), format!("export {switch}=1"))
        }
        (None, None) => no_key("ANTHROPIC_API_KEY"),
    })
}

fn vertex(variables: &mut Variables<'_>) -> Result<Backend, Problem> {
    let project = variables.required_word("ANTHROPIC_VERTEX_PROJECT_ID")?;
    let region = variables.required_word("CLOUD_ML_REGION")?;
    let default = match region.as_str() {
        "global" => "https://aiplatform.googleapis.com/v1".to_owned(),
        "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com/v1"),
        _ => format!("https://{region}-aiplatform.googleapis.com/v1"),
    };
    let base = variables.address("ANTHROPIC_VERTEX_BASE_URL", &default)?.ending_in("/v1");
    let base = base.joined(&format!("/projects/{project}/locations/{region}/publishers/anthropic"));
    let auth = unless_skipped(variables, "CLAUDE_CODE_SKIP_VERTEX_AUTH", |variables| {
        TokenSource::google(variables).map(Auth::Minted)
    })?;
    Ok(Backend { platform: Platform::Vertex { region }, base, auth })
}

fn foundry(variables: &mut Variables<'_>) -> Result<Backend, Problem> {
    let default = match variables.text("ANTHROPIC_FOUNDRY_BASE_URL") {
        Some(_) => String::new(),
        None => {
            format!(
                "https://{}.services.ai.azure.com/anthropic",
                variables.required_word("ANTHROPIC_FOUNDRY_RESOURCE")?
            )
        }
    };
    let base = variables.address("ANTHROPIC_FOUNDRY_BASE_URL", &default)?.without_ending("/v1");
    let names = ["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"];
    let auth = unless_skipped(variables, "CLAUDE_CODE_SKIP_FOUNDRY_AUTH", |variables| {
        azure(variables, "x-api-key", names, "https://ai.azure.com/.default")
    })?;
    Ok(Backend { platform: Platform::Azure, base, auth })
}

/// Gives the cloud's authentication, unless `switch` turns it off. A company's own gateway can log in to the cloud
/// itself, and may want a token of its own instead.
fn unless_skipped(
    variables: &mut Variables<'_>,
    switch: &'static str,
    cloud_auth: impl FnOnce(&mut Variables<'_>) -> Result<Auth, Problem>,
) -> Result<Auth, Problem> {
    if !variables.is_on(switch) {
        return cloud_auth(variables);
    }
    let none = Auth::Headers { variable: switch, headers: Default::default() };
    Ok(Auth::bearer(variables, "ANTHROPIC_AUTH_TOKEN")?.unwrap_or(none))
}

fn aws(variables: &mut Variables<'_>, service: &'static str, region: &str) -> Result<Auth, Problem> {
    if let Some(bearer) = Auth::bearer(variables, "AWS_BEARER_TOKEN_BEDROCK")? {
        return Ok(bearer);
    }
    Auth::sigv4(variables, service, region)?.ok_or_else(|| {
        let remedy = "export AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for a profile, \
                      `aws configure export-credentials --format env` prints them";
        Problem::new("there is no credential for Bedrock", remedy)
    })
}

fn aws_region(variables: &Variables<'_>) -> Result<String, Problem> {
    Ok(variables.word("AWS_REGION")?.or(variables.word("AWS_DEFAULT_REGION")?).unwrap_or_else(|| "us-east-1".into()))
}

/// Gives the inference profile that keeps a request within the region's part of the world, where there is one.
fn geography_of(region: &str) -> &'static str {
    match region.split('-').collect::<Vec<_>>()[..] {
        ["us", "gov", ..] => "us-gov",
        ["us", ..] => "us",
        ["eu", ..] => "eu",
        ["ap", ..] => "apac",
        _ => "global",
    }
}

fn azure(
    variables: &mut Variables<'_>,
    key_header: &'static str,
    [key, token]: [&'static str; 2],
    scope: &str,
) -> Result<Auth, Problem> {
    if let Some(auth) = Auth::header(variables, key_header, key)? {
        return Ok(auth);
    }
    if let Some(auth) = Auth::bearer(variables, token)? {
        return Ok(auth);
    }
    TokenSource::entra(variables, scope)?.map(Auth::Minted).ok_or_else(|| {
        let remedy = format!("export {key}, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET");
        Problem::new("there is no credential for Azure", remedy)
    })
}

/// Whether a key is a ChatGPT login, which is a JWT with a claim of OpenAI's.
fn is_chatgpt_token(key: &str) -> bool {
    let claims = key.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
    claims.is_some_and(|claims| String::from_utf8_lossy(&claims).contains("api.openai.com/auth"))
}

fn no_key(name: &str) -> Problem {
    Problem::new(
        format!("{name} holds no key"),
        format!("export {name} with your API key; it stays outside the sandbox"),
    )
}

fn subscription_refused(name: &str, plan: &str, key_name: &str) -> Problem {
    let message = format!(
        "{name} holds the login of a {plan} subscription, which Rondo cannot use: a plan's login is for its vendor's own \
         client, and Rondo's gateway would have to hold it and send requests on it"
    );
    Problem::new(message, format!("export {key_name} with an API key, which is billed by use"))
}
