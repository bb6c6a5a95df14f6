//! Models as companies buy them: the real agents, against doubles of the clouds and routers.

use std::collections::HashMap;

use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::support::{
    FIX, FIXED, Project, Ran,
    cloud::{MINTED, SECRET, cloud, has_signature, service_account},
    model::{Model, Request, ask, error, message},
    script::reply,
    server::Server,
};

const VERTEX_PATH: &str =
    "/v1/projects/shop/locations/global/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict";
/// The cost of two calls of 100 × $2, 50 × $0.10 and 20 × $10 a million.
const LIST_PRICE: f64 = 0.00081;
/// The cost of the same two calls at a regional endpoint.
const REGIONAL_PRICE: f64 = 0.000892;

fn has_bearer(token: &'static str) -> impl Fn(&Request) -> bool + Clone {
    move |request| {
        request.header("authorization") == format!("Bearer {token}") && request.header("x-api-key").is_empty()
    }
}

fn mints_nothing(_: &HashMap<String, String>) -> bool {
    false
}

/// Asserts that the agent fixes the repository at a known price, and finds no credential in its sandbox.
#[track_caller]
fn assert_works(project: Project, variables: &[(&str, &str)], mut keys: Value, usd: f64) -> Ran {
    keys["instructions"] = format!("[[sh:{FIX}; cat /proc/*/environ /proc/*/cmdline > $RONDO_OUT/seen]]").into();
    keys["checks"] = FIXED.into();
    let ran = project.with_agent_cache().envs(variables).run(keys).ended("verified", "checks_passed");
    assert_eq!((&ran.run["spend"]["usd"], &ran.run["spend"]["estimated"]), (&json!(usd), &json!(false)));
    let seen = ran.file("seen");
    assert!(seen.contains("RONDO_PROMPT=") && ![SECRET, MINTED, "PRIVATE KEY"].iter().any(|it| seen.contains(it)));
    ran
}

#[test]
fn bedrock_takes_a_bearer_key() {
    let path = ("/anthropic/v1/messages", Some("eu.anthropic.claude-sonnet-5-5"));
    let model = cloud(path, has_bearer(SECRET), mints_nothing);
    let variables = [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("ANTHROPIC_BEDROCK_BASE_URL", &model.url),
        ("AWS_BEARER_TOKEN_BEDROCK", SECRET),
        ("AWS_REGION", "eu-west-1"),
    ];
    assert_works(Project::new(), &variables, json!({"agent": "claude"}), REGIONAL_PRICE);
}

#[test]
fn bedrock_takes_a_signature_from_both_agents() {
    for (agent, path, name) in [
        ("claude", "/anthropic/v1/messages", "anthropic.claude-sonnet-5-5"),
        ("codex", "/openai/v1/responses", "openai.gpt-6.2-sol"),
    ] {
        let is_signed = |request: &Request| {
            has_signature(request, "us-west-2", "bedrock-mantle") && request.header("x-amz-security-token") == MINTED
        };
        let model = cloud((path, Some(name)), is_signed, mints_nothing);
        let variables = [
            ("CLAUDE_CODE_USE_MANTLE", "1"),
            ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", &format!("{}/anthropic", model.url)),
            ("AWS_BEDROCK_BASE_URL", &format!("{}/openai/v1", model.url)),
            ("AWS_ACCESS_KEY_ID", "AKIAMADEUP"),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_SESSION_TOKEN", MINTED),
            ("AWS_REGION", "us-west-2"),
        ];
        assert_works(Project::new(), &variables, json!({"agent": agent}), REGIONAL_PRICE);

        let wrong = Project::new().with_agent_cache().envs(&variables).env("AWS_SECRET_ACCESS_KEY", "another");
        assert!(
            wrong.run(json!({"agent": agent})).ended("failed", "key_rejected").text("detail").contains("AWS_ACCESS")
        );
        let leaking = wrong.run(json!({"command": "true", "secrets": ["AWS_SECRET_ACCESS_KEY"]}));
        assert!(leaking.ended("failed", "setup_failed").text("detail").contains("never enters a sandbox"));
    }
}

#[test]
fn vertex_takes_one_token_that_is_minted_from_a_service_account() {
    let project = Project::new();
    let (private_key, is_signed) = service_account(&project);
    let is_right =
        |request: &Request| has_bearer(MINTED)(request) && request.body["anthropic_version"] == "vertex-2023-10-16";
    let model = cloud((VERTEX_PATH, None), is_right, is_signed);
    let account = json!({"type": "service_account", "client_email": "rondo@example.com", "private_key": private_key,
                         "token_uri": format!("{}/token", model.url)});
    let file = project.write("account.json", format!("\u{feff}{account:#}").replace('\n', "\r\n"));
    let variables = [
        ("CLAUDE_CODE_USE_VERTEX", "1"),
        ("ANTHROPIC_VERTEX_BASE_URL", &format!("{}/v1", model.url)),
        ("ANTHROPIC_VERTEX_PROJECT_ID", "shop"),
        ("CLOUD_ML_REGION", "global"),
        ("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap()),
    ];
    let ran = assert_works(project, &variables, json!({"agent": "claude"}), LIST_PRICE);
    assert_eq!(model.count(|request| request.path == "/token"), 1);

    let steering = Project::new().envs(&variables).run(json!({"command": ask("../../../../../other/models/m", 1, 9)}));
    assert!(
        steering.text("summary").contains("is not the name of a model") && model.calls().len() == 3,
        "{}",
        ran.stdout
    );
}

#[test]
fn foundry_takes_a_key_and_a_deployment_that_has_a_price() {
    let has_key = |request: &Request| request.header("x-api-key") == SECRET;
    let model = cloud(("/anthropic/v1/messages", Some("shop-sonnet")), has_key, mints_nothing);
    let variables = [
        ("CLAUDE_CODE_USE_FOUNDRY", "1"),
        ("ANTHROPIC_FOUNDRY_BASE_URL", &format!("{}/anthropic", model.url)),
        ("ANTHROPIC_FOUNDRY_API_KEY", SECRET),
        ("ANTHROPIC_DEFAULT_SONNET_MODEL", "shop-sonnet"),
        ("RONDO_DEPLOYMENTS", "claude-sonnet-5-5=shop-sonnet"),
    ];
    assert_works(Project::new(), &variables, json!({"agent": "claude", "model": "sonnet"}), LIST_PRICE);
}

#[test]
fn azure_openai_takes_a_key_or_an_entra_token_and_a_modest_output_limit() {
    let is_right = |request: &Request| {
        (request.header("api-key") == SECRET || has_bearer(MINTED)(request))
            && request.body["max_output_tokens"] == 32_000
    };
    let is_known = |form: &HashMap<String, String>| {
        [&form["grant_type"], &form["client_id"], &form["client_secret"], &form["scope"]]
            == ["client_credentials", "app", SECRET, "https://cognitiveservices.azure.com/.default"]
    };
    let model = cloud(("/openai/v1/responses", Some("shop-gpt")), is_right, is_known);
    let variables = [
        ("AZURE_OPENAI_ENDPOINT", model.url.as_str()),
        ("RONDO_DEPLOYMENTS", "gpt-6.2-sol=shop-gpt"),
        ("AZURE_AUTHORITY_HOST", &model.url),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "app"),
    ];
    for credential in ["AZURE_OPENAI_API_KEY", "AZURE_CLIENT_SECRET"] {
        assert_works(Project::new().env(credential, SECRET), &variables, json!({"agent": "codex"}), LIST_PRICE);
    }
    let refused = Project::new().with_agent_cache().envs(&variables).env("AZURE_CLIENT_SECRET", "another");
    assert!(
        refused.run(json!({"agent": "codex"})).ended("failed", "key_rejected").text("detail").contains("invalid_grant")
    );
}

#[test]
fn a_router_gets_its_token_its_headers_and_its_own_name_for_the_model() {
    let model = Model::new(|request| {
        let is_right = has_bearer(SECRET)(request)
            && [request.header("x-team"), request.header("anthropic-workspace-id")] == [MINTED, "wrkspc_made_up"]
            && (request.path == "/api/v1/messages" && request.body["model"] == "anthropic/claude-sonnet-5.5");
        if is_right {
            reply(request, 100)
        } else {
            error(401, json!({"code": 401, "message": "No auth credentials found"}))
        }
    });
    let variables = [
        ("ANTHROPIC_BASE_URL", &*format!("{}/api/v1/", model.url)),
        ("ANTHROPIC_AUTH_TOKEN", SECRET),
        ("ANTHROPIC_API_KEY", ""),
        ("ANTHROPIC_CUSTOM_HEADERS", &format!("X-Team: {MINTED}\r\n\r\nX-Title:Rondo")),
        ("ANTHROPIC_WORKSPACE_ID", "wrkspc_made_up"),
    ];
    assert_works(
        Project::new(),
        &variables,
        json!({"agent": "claude", "model": "anthropic/claude-sonnet-5.5"}),
        LIST_PRICE,
    );
}

#[test]
fn what_names_the_account_is_kept_from_the_sandbox() {
    let model = Model::new(|request| {
        ([("anthropic-workspace-id", "wrkspc_1")], error(400, request.header("x-team").into())).into_response()
    });
    let project = Project::new().model(&model).env("ANTHROPIC_CUSTOM_HEADERS", format!("x-team: {SECRET}"));
    let ran = project.run(json!({"command": ask("m", 1, 9).replace("curl", "curl -i")}));
    assert!(ran.text("summary").contains("[key]") && !ran.text("summary").contains("wrkspc"), "{}", ran.stdout);
}

#[test]
fn an_org_can_save_a_cloud_and_only_its_admin_can_change_it() {
    let is_signed = |request: &Request| has_signature(request, "eu-west-1", "bedrock");
    let model = cloud(("/anthropic/v1/messages", Some("eu.anthropic.claude-sonnet-5-5")), is_signed, mints_nothing);
    let operators = Model::using(1);
    let server = Server::start(Project::new().model(&operators), &[]);
    for (name, value) in [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("ANTHROPIC_BEDROCK_BASE_URL", &model.url),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_ACCESS_KEY_ID", "AKIAMADEUP"),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
    ] {
        server.ok("POST /v1/secrets", json!({"name": name, "value": value}));
    }
    let run = server.run(json!({"command": ask("claude-sonnet-5-5", 1, 99)}));
    assert_eq!((&run["spend"]["usd"], operators.calls().len()), (&json!(REGIONAL_PRICE / 2.0), 0), "{run}");

    let member = server.key_for(Some("member"), json!(["read", "write"]));
    for name in ["AWS_SESSION_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"] {
        assert_eq!(server.call(&member, "POST /v1/secrets", json!({"name": name, "value": "a: b"})).0, 403);
    }
}

#[test]
fn a_subscription_is_refused_with_the_reason() {
    let project = Project::new().env("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up");
    project.run(json!({"agent": "claude"})).refused(&["Claude subscription", "export ANTHROPIC_API_KEY"]);
}

#[test]
fn doctor_names_the_upstream_and_tests_it_only_on_request() {
    let model = Model::new(|request| match request.body["model"].as_str() {
        Some("claude-sonnet-5-5") => message(9, 2),
        _ => error(400, json!({"message": "Your credit balance is too low"})),
    });
    let project = Project::new().env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_AUTH_TOKEN", SECRET);
    let doctor = |flags: &[&str]| {
        let ran = project.rondo(&[&["doctor", "--json"], flags].concat());
        let finding = ran.run["findings"].as_array().unwrap().iter().find(|it| it["name"] == "anthropic").unwrap();
        (ran.exit, finding["detail"].as_str().unwrap().replace(&model.url, "URL"), model.calls().len())
    };
    let named = "URL, with ANTHROPIC_AUTH_TOKEN";
    assert_eq!(doctor(&[]), (0, format!("{named} (not tried; --test-upstream anthropic does)"), 0));
    assert_eq!(doctor(&["--test-upstream", "anthropic"]), (0, format!("{named}: claude-sonnet-5-5 answered"), 1));
    let (exit, detail, _) = doctor(&["--test-upstream", "anthropic", "--model", "other"]);
    assert!(exit == 1 && detail.contains("out of credit"), "{detail}");
}
