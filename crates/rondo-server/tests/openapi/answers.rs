//! Checks that a client can read the server's answers into the types of `rondo-api` without losing anything.

use anyhow::Result;
use reqwest::Method;
use rondo_api::*;
use rondo_core::{fire::Fire, run::Run};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::server::Server;

/// Sends a request as the admin, and asserts its status and that its answer is the same after a trip through `T`.
async fn call<T: Serialize + DeserializeOwned>(server: &Server, line: &str, body: Value, status: u16) -> Result<T> {
    let (method, path) = line.split_once(' ').unwrap_or_default();
    let response = server.request(method.parse()?, path).bearer_auth(&server.admin_key).json(&body).send().await?;
    let given_status = response.status();
    let text = response.text().await?;
    assert_eq!(given_status, status, "{line}: {text}");
    let answer: T = serde_json::from_str(&text)?;
    assert_eq!(serde_json::to_string(&answer)?, text, "{line}");
    Ok(answer)
}

async fn get<T: Serialize + DeserializeOwned>(server: &Server, path: &str) -> Result<T> {
    call(server, &format!("GET {path}"), json!({}), 200).await
}

#[tokio::test]
async fn a_loop_and_its_run_read_back_whole() -> Result<()> {
    let server = Server::start().await?;
    let keys = json!({"name": "tidy", "command": "true", "instructions": "Tidy up."});
    let created: LoopView = call(&server, "POST /v1/loops", keys, 201).await?;
    let path = format!("/v1/loops/{}", created.id);
    call::<Fire>(&server, &format!("POST {path}/fires"), json!(FireBody::default()), 202).await?;

    let runs: RunList = get(&server, "/v1/runs").await?;
    get::<Run>(&server, &format!("/v1/runs/{}", runs.runs[0].id)).await?;
    get::<PullRequestList>(&server, &format!("{path}/pull_requests")).await?;
    let paused = call(&server, &format!("POST {path}/pause"), json!(CommandBody::default()), 200).await?;
    assert!(matches!(paused, ChangedLoop::Visible(loop_) if loop_.keys["name"] == "tidy"));
    assert!(!get::<TemplateList>(&server, "/v1/templates").await?.templates.is_empty());
    Ok(())
}

#[tokio::test]
async fn catalog_entries_read_back_whole_without_their_secrets() -> Result<()> {
    let server = Server::start().await?;
    let keys = json!({"variables": {"A": "b"}, "secret_variables": {"TOKEN": "a-long-hidden-value"}});
    let saved: CatalogEntry = call(&server, "PUT /v1/environments/node", keys, 200).await?;
    let expected = json!({"variables": {"A": "b"}, "secret_variable_names": ["TOKEN"], "name": "node"});
    assert_eq!(json!(saved), expected);
    assert_eq!(json!(get::<EnvironmentList>(&server, "/v1/environments").await?.environments), json!([expected]));
    call::<Deleted>(&server, "DELETE /v1/environments/node", json!({}), 200).await?;

    let keys = json!({"secret": "a-secret-of-more-than-32-characters"});
    let source: CatalogEntry = call(&server, "PUT /v1/sources/alerts", keys, 200).await?;
    assert_eq!(source.webhook_url, Some(format!("{}/hooks/1/sources/alerts", server.url)));
    let role: Role = call(&server, "PUT /v1/roles/quick", json!({"command": "true"}), 200).await?;
    assert_eq!(json!(role), json!({"command": "true", "name": "quick"}));
    Ok(())
}

#[tokio::test]
async fn a_new_key_and_a_refusal_read_back_whole() -> Result<()> {
    let server = Server::start().await?;
    let key: CreatedKey = call(&server, "POST /v1/keys", json!({"name": "ci", "scopes": ["read"]}), 201).await?;
    assert_eq!(server.request(Method::GET, "/v1/loops").bearer_auth(key.key).send().await?.status(), 200);
    let refusal: ErrorBody = call(&server, "POST /v1/keys", json!({"name": "ci"}), 422).await?;
    assert_eq!(refusal.field.as_deref(), Some("scopes"));
    Ok(())
}

#[tokio::test]
async fn a_skill_may_be_larger_than_other_bodies() -> Result<()> {
    let server = Server::start().await?;
    for (path, status) in [("/v1/skills", 422), ("/v1/loops", 413)] {
        let request = server.request(Method::POST, path).bearer_auth(&server.admin_key);
        assert_eq!(request.body(vec![b' '; (2 << 20) + 1]).send().await?.status(), status, "{path}");
    }
    Ok(())
}
