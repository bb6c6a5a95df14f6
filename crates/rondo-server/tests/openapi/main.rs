//! Checks the OpenAPI document, the shared types and the measuring of requests, against a server in this process.

mod answers;
mod reference;
mod server;

use std::collections::HashSet;

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;

use self::server::Server;

async fn document() -> Result<Value> {
    let server = Server::start().await?;
    Ok(server.request(Method::GET, "/openapi.json").send().await?.json().await?)
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Lists each operation under its method and path, such as `get /v1/loops`.
fn operations(document: &Value) -> Vec<(String, &Value)> {
    let mut all = Vec::new();
    for (path, item) in fields(&document["paths"]) {
        all.extend(fields(item).map(|(method, operation)| (format!("{method} {path}"), operation)));
    }
    assert!(all.len() > 100);
    all
}

fn successes(operation: &Value) -> impl Iterator<Item = &Value> {
    fields(&operation["responses"]).filter(|(status, _)| status.starts_with('2')).map(|(_, answer)| answer)
}

/// Tells whether a schema says more about a value than that it is an object.
fn is_typed(document: &Value, schema: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return document.pointer(reference.trim_start_matches('#')).is_some_and(|named| is_typed(document, named));
    }
    fields(&schema["properties"]).next().is_some()
        || ["items", "allOf", "anyOf", "oneOf"].iter().any(|key| schema.get(key).is_some())
}

#[tokio::test]
async fn every_operation_has_an_id_of_its_own() -> Result<()> {
    let document = document().await?;
    let mut seen = HashSet::new();
    for (line, operation) in operations(&document) {
        let id = operation["operationId"].as_str().unwrap_or_default();
        assert!(!id.is_empty(), "{line} has no id");
        assert!(seen.insert(id), "{line} repeats the id {id}");
    }
    Ok(())
}

#[tokio::test]
async fn every_operation_describes_its_success_and_its_refusal() -> Result<()> {
    for (line, operation) in operations(&document().await?) {
        assert_eq!(successes(operation).count(), 1, "{line}");
        assert!(operation["responses"]["default"].is_object(), "{line}");
    }
    Ok(())
}

#[tokio::test]
async fn every_json_answer_below_v1_is_typed() -> Result<()> {
    let document = document().await?;
    for (line, operation) in operations(&document).into_iter().filter(|(line, _)| line.contains(" /v1/")) {
        for json in successes(operation).filter_map(|answer| answer["content"].get("application/json")) {
            assert!(is_typed(&document, &json["schema"]), "{line} answers {json}");
        }
    }
    Ok(())
}

/// schemars numbers a schema whose name is taken, so that a clash could give a released name to another type.
#[tokio::test]
async fn no_two_types_share_the_name_of_a_schema() -> Result<()> {
    for (name, _) in fields(&document().await?["components"]["schemas"]) {
        assert!(!name.ends_with(|last: char| last.is_ascii_digit()), "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn requests_are_measured_under_a_bounded_set_of_labels() -> Result<()> {
    let server = Server::start().await?;
    for path in ["/v1/loops/one", "/v1/loops/two?token=secret", "/nowhere", "/elsewhere"] {
        server.request(Method::GET, path).send().await?;
    }
    server.request(Method::from_bytes(b"MADE-UP")?, "/v1/loops").send().await?;

    let count = |labels: [&str; 3]| server.app.metrics.request_seconds.with_label_values(&labels).get_sample_count();
    assert_eq!(count(["GET", "/v1/loops/{id}", "401"]), 2);
    assert_eq!(count(["GET", "unmatched", "404"]), 2);
    assert_eq!(count(["other", "/v1/loops", "405"]), 1);
    Ok(())
}
