//! Tests how variables become upstreams, and what those upstreams send and charge.

use hyper::{HeaderMap, header::HeaderValue};
use rondo_core::{
    definition::AgentConfig,
    models::{self, provider::Provider},
    prices::Prices,
};
use serde_json::{Map, Value, json};

use super::{OrgVariables, Route, Upstreams, endpoint::BETA_HEADER};

fn upstreams(variables: &str) -> Upstreams {
    let pairs: Vec<(&str, &str)> = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
    Upstreams::new(|name| {
        assert!(name == "HOME" || models::variables::is_read(name), "an org could not save {name}");
        pairs.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string())
    })
}

/// Gives the URL and the model of a streamed request.
fn sent(variables: &str, provider: Provider, model: &str) -> String {
    let upstreams = upstreams(variables);
    let upstream = upstreams.get(provider).unwrap();
    let path = if provider == Provider::Anthropic { "/v1/messages" } else { "/v1/responses" };
    let route = Route { path, is_token_count: false, is_beta: false };
    let body = json!({"model": model, "stream": true});
    let (url, body) = upstream
        .translate(route, &upstream.wire_name(model), &mut HeaderMap::new(), body.as_object().unwrap())
        .unwrap();
    format!("{url} {}", serde_json::from_slice::<Value>(&body).unwrap()["model"].as_str().unwrap_or("-"))
}

#[test]
fn each_platform_has_its_own_url_and_model_names() {
    let vertex = "CLAUDE_CODE_USE_VERTEX=1 CLAUDE_CODE_SKIP_VERTEX_AUTH=1 ANTHROPIC_VERTEX_PROJECT_ID=p";
    for (variables, expected) in [
        (
            "ANTHROPIC_AUTH_TOKEN=t ANTHROPIC_API_KEY= ANTHROPIC_BASE_URL=https://openrouter.ai/api/v1/",
            "https://openrouter.ai/api/v1/messages claude-haiku-4-5",
        ),
        (
            "CLAUDE_CODE_USE_MANTLE=true AWS_BEARER_TOKEN_BEDROCK=t AWS_REGION=eu-west-1",
            "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages anthropic.claude-haiku-4-5",
        ),
        (
            "CLAUDE_CODE_USE_BEDROCK=1 AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b AWS_REGION=eu-west-1",
            "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1/messages eu.anthropic.claude-haiku-4-5-20251001-v1:0",
        ),
        (
            &format!("{vertex} CLOUD_ML_REGION=eu"),
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict -",
        ),
        (
            "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=r ANTHROPIC_FOUNDRY_API_KEY=k RONDO_DEPLOYMENTS=claude-haiku-4-5=small",
            "https://r.services.ai.azure.com/anthropic/v1/messages small",
        ),
    ] {
        assert_eq!(sent(variables, Provider::Anthropic, "claude-haiku-4-5"), expected);
    }
    let mapped = "ANTHROPIC_API_KEY=k RONDO_DEPLOYMENTS=claude-haiku-4-5=small";
    assert!(sent(mapped, Provider::Anthropic, "claude-haiku-4-5-20251001").ends_with(" small"));
    for endpoint in ["https://r.openai.azure.com", "https://r.openai.azure.com/openai/v1/"] {
        let variables = format!("AZURE_OPENAI_ENDPOINT={endpoint} AZURE_OPENAI_API_KEY=k");
        assert_eq!(sent(&variables, Provider::Openai, "prod"), "https://r.openai.azure.com/openai/v1/responses prod");
    }
}

#[test]
fn a_set_up_that_cannot_work_says_why() {
    let chatgpt = "OPENAI_API_KEY=e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnt9fQ.c2ln";
    for (variables, provider, words) in [
        ("CLAUDE_CODE_OAUTH_TOKEN=t", Provider::Anthropic, "Claude subscription"),
        ("ANTHROPIC_API_KEY=sk-ant-oat01-x", Provider::Anthropic, "Claude subscription"),
        ("ANTHROPIC_AUTH_TOKEN=sk-ant-oat01-x", Provider::Anthropic, "Claude subscription"),
        (chatgpt, Provider::Openai, "ChatGPT subscription"),
        ("CODEX_ACCESS_TOKEN=at-x", Provider::Openai, "ChatGPT subscription"),
        ("CLAUDE_CODE_USE_BEDROCK=1", Provider::Anthropic, "no credential for Bedrock"),
        ("CLAUDE_CODE_USE_MANTLE=1 AWS_REGION=x/@elsewhere", Provider::Anthropic, "AWS_REGION is malformed"),
        ("CLAUDE_CODE_USE_VERTEX=1", Provider::Anthropic, "ANTHROPIC_VERTEX_PROJECT_ID is not set"),
        ("ANTHROPIC_API_KEY=k ANTHROPIC_CUSTOM_HEADERS=no-colon", Provider::Anthropic, "no header"),
    ] {
        let problem = upstreams(variables).check(provider).unwrap_err();
        assert!(problem.message.contains(words), "{variables}: {problem}");
    }
    assert_eq!(upstreams("CLAUDE_CODE_OAUTH_TOKEN=t ANTHROPIC_API_KEY=k").check(Provider::Anthropic), Ok(()));
}

#[test]
fn only_a_name_of_no_vendor_on_a_local_upstream_has_no_price() {
    let prices = Prices::with_overrides(b"").unwrap();
    let output_price = |variables: &str, model: &str, may_be_unpriced: bool| {
        let price = upstreams(variables).get(Provider::Anthropic).unwrap().price(&prices, model, may_be_unpriced);
        price.map(|price| (price.output.0 as f64 / 1e6, price.estimated))
    };
    let local = "ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=http://gpu-box:8081";
    assert_eq!(output_price(local, "qwen3", true), None);
    assert_eq!(output_price(local, "qwen3", false), Some((75.0, true)));
    assert_eq!(output_price(local, "claude-opus-9", true), Some((50.0, true)));
    assert_eq!(output_price("ANTHROPIC_API_KEY=k", "qwen3", true), Some((75.0, true)));

    let foundry = "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_BASE_URL=http://127.0.0.1:1 ANTHROPIC_FOUNDRY_API_KEY=k";
    assert_eq!(
        output_price(&format!("{foundry} RONDO_DEPLOYMENTS=claude-opus-5-6=big"), "big", true),
        Some((20.0, false))
    );
    assert_eq!(output_price(&format!("{foundry} ANTHROPIC_DEFAULT_SONNET_MODEL=mid"), "mid", true), Some((15.0, true)));
    let mantle = "CLAUDE_CODE_USE_MANTLE=1 AWS_BEARER_TOKEN_BEDROCK=t";
    for name in ["claude-sonnet-5-5", "us.anthropic.claude-sonnet-5-5"] {
        assert_eq!(output_price(mantle, name, true), Some((11.0, false)));
    }
    for (pair, name, dollars) in [
        ("mine=claude-sonnet-5-5", "claude-sonnet-5-5", 10.0),
        ("claude-sonnet-5-5=eu.anthropic.claude-sonnet-5-5", "claude-sonnet-5-5", 11.0),
        ("gpt-4o-2024-05-13=gpt-4o", "gpt-4o-2024-05-13", 15.0),
        ("gpt-4o=shop", "gpt-4o-2024-05-13", 15.0),
        ("claude-opus-5-6=claude-haiku-4-5", "claude-haiku-4-5", 20.0),
    ] {
        assert_eq!(output_price(&format!("{local} RONDO_DEPLOYMENTS={pair}"), name, true), Some((dollars, false)));
    }
    let pinned = upstreams(&format!("{local} ANTHROPIC_DEFAULT_SONNET_MODEL=qwen3"));
    assert_eq!(pinned.price(&prices, &AgentConfig::default(), "sonnet"), None);
}

#[test]
fn an_org_with_half_a_set_up_is_told_so_and_never_gets_the_operators_key() {
    let operators = upstreams("ANTHROPIC_API_KEY=k OPENAI_API_KEY=k");
    for (saved, provider, words) in [
        ("CLAUDE_CODE_OAUTH_TOKEN", Provider::Anthropic, "subscription"),
        ("AWS_BEARER_TOKEN_BEDROCK", Provider::Anthropic, "CLAUDE_CODE_USE_BEDROCK is not"),
        ("AZURE_OPENAI_AD_TOKEN", Provider::Openai, "AZURE_OPENAI_ENDPOINT is not"),
    ] {
        let value = |name: &str| (name == saved).then(|| "t".to_owned());
        let own = operators.for_org(&OrgVariables { org: "acme", value: &value, may_be_private: &|_, _| false });
        assert!(own.check(provider).unwrap_err().message.contains(words), "{saved}");
    }
}

#[tokio::test]
async fn extra_headers_and_a_login_are_sent_and_only_credentials_are_cut_from_an_answer() {
    let upstreams = upstreams(
        "ANTHROPIC_API_KEY=x ANTHROPIC_BASE_URL=http://me:pw@127.0.0.1:1 ANTHROPIC_CUSTOM_HEADERS=\
         anthropic-beta:b\nx-team:payments-platform-eu\nx-gateway-token:0123456789abcdef",
    );
    let route = Route { path: "/v1/messages", is_token_count: false, is_beta: false };
    let own = HeaderMap::from_iter([(BETA_HEADER.parse().unwrap(), HeaderValue::from_static("a"))]);
    let (post, redactor) = upstreams.get(Provider::Anthropic).unwrap().request(route, own, &Map::new()).await.unwrap();
    let request = post.build().unwrap();
    let sent = ["authorization", "x-api-key", BETA_HEADER].map(|name| request.headers()[name].to_str().unwrap());
    assert_eq!(sent, ["Basic bWU6cHc=", "x", "a,b"]);

    let text = "x: context of payments-platform-eu, 0123456789abcdef";
    assert_eq!(redactor.answer(text.into()), "x: context of payments-platform-eu, [key]");
    assert_eq!(redactor.error(text.into()), "[key]: context of [key], [key]");
    assert_eq!(redactor.error(r"Got:\nbWU6cHc=".into()), r"Got:\n[key]");
}
