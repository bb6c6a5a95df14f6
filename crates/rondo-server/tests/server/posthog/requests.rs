//! The requests that the tests of this adapter share.

use rondo_core::ids::RunId;
use serde_json::{Value, json};

use crate::client::{Client, Reply, merged, run_id, text};

pub(super) const LOOPS: &str = "/api/projects/1/loops/";

pub(super) async fn try_make(client: &Client, fields: Value) -> Reply {
    let required = json!({"name": "Nightly audit", "instructions": "Audit.", "runtime_adapter": "claude"});
    client.call(&format!("POST {LOOPS}"), merged(required, fields)).await
}

pub(super) async fn make(client: &Client, fields: Value) -> Value {
    let reply = try_make(client, fields).await;
    assert_eq!(reply.status, 201, "{reply:?}");
    reply.body
}

/// Makes a loop, and then gives it some of Rondo's own keys.
pub(super) async fn make_with(client: &Client, fields: Value, keys: Value) -> Value {
    let made = make(client, fields).await;
    client.ok(&format!("PATCH {}", native(&made)), keys).await;
    made
}

/// Gives the code and the field of the 400 that a new loop gets.
pub(super) async fn refusal(client: &Client, fields: Value) -> String {
    let Reply { status, body, .. } = try_make(client, fields).await;
    assert_eq!((status, &body["type"]), (400, &json!("validation_error")), "{body}");
    format!("{} {}", text(&body["code"]), text(&body["attr"]))
}

/// Completes a line such as `POST run/`, or only a method, with the loop's route.
pub(super) fn line_for(loop_: &Value, line: &str) -> String {
    let (method, rest) = line.split_once(' ').unwrap_or((line, ""));
    format!("{method} {LOOPS}{}/{rest}", text(&loop_["id"]))
}

/// Takes a line as [`line_for`] does.
pub(super) async fn on(client: &Client, loop_: &Value, line: &str, body: Value) -> Reply {
    client.call(&line_for(loop_, line), body).await
}

/// Does what [`on`] does, and gives the body of the 200 that it must get.
pub(super) async fn must(client: &Client, loop_: &Value, line: &str, body: Value) -> Value {
    let reply = on(client, loop_, line, body).await;
    assert_eq!(reply.status, 200, "{line}: {reply:?}");
    reply.body
}

pub(super) async fn read(client: &Client, loop_: &Value) -> Value {
    must(client, loop_, "GET", json!({})).await
}

pub(super) async fn start(client: &Client, loop_: &Value) -> Value {
    must(client, loop_, "POST run/", json!({})).await
}

pub(super) async fn start_run(client: &Client, loop_: &Value) -> RunId {
    run_id(&start(client, loop_).await["task_run_id"])
}

/// Gives a loop's path in Rondo's own API.
pub(super) fn native(loop_: &Value) -> String {
    format!("/v1/loops/{}", text(&loop_["id"]))
}

pub(super) fn cron(expression: &str) -> Value {
    json!({"type": "schedule", "config": {"cron_expression": expression}})
}
