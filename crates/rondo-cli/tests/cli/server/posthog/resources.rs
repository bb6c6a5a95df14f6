//! Environments, connectors, contexts and notifications, each as it changes a run.

use axum::{Json, response::IntoResponse};
use serde_json::json;

use super::{User, shell};
use crate::support::{
    Project,
    connector::{Connector, request},
    mail::Mail,
    model::Model,
    pick,
    script::{CLOSING_TEXT, scripted},
    server::Server,
};

const ENVIRONMENTS: &str = "/api/projects/1/sandbox_environments/";

#[test]
fn claude_runs_a_loop_with_all_that_this_api_can_give_it() {
    let model = scripted(100);
    let connector = Connector::start();
    let mail = Mail::start();
    let slack = Model::new(|_| Json(json!({"ok": true})).into_response());
    let server = Server::start(Project::new().model(&model).with_agent_cache(), &[]);
    server.ok("PUT /v1/connectors/tickets", connector.keys(&["look_*"]));
    server.ok("PUT /v1/connections/slack", json!({"type": "slack", "url": slack.url, "token": "xoxb-made-up"}));
    server.ok("PUT /v1/connections/mail", mail.connection());
    let user = User::member(&server, "owner@example.com");
    let environment = user
        .ok(&format!("POST {ENVIRONMENTS}"), json!({"name": "Staging", "environment_variables": {"STAGE": "blue"}}));

    let steps = r#"[[sh:echo stage-$STAGE]] [[tool:mcp__tickets__look_up {"id": 7}]]
        [[tool:mcp__rondo__update_context {"text": "Notes", "based_on": 0}]]
        [[tool:mcp__rondo__update_canvas {"text": "Chart", "based_on": 0}]]"#;
    let channel = |params| json!({"enabled": true, "events": ["run_completed"], "params": params});
    let loop_ = user.make(json!({
        "instructions": steps, "visibility": "team", "sandbox_environment": environment["id"],
        "connectors": {"mcp_installation_ids": ["tickets"]},
        "context_target": {"channel_id": "growth", "name": "Growth",
                           "outputs": {"post_to_feed": true, "update_context": true, "canvas_id": "board"}},
        "notifications": {"push": channel(json!({})), "email": channel(json!({})), "slack": channel(json!({"channel": "C42|#ci"}))},
    }));
    let transcript = server.transcript(&user.finish(&loop_));
    assert!(transcript.contains("stage-blue") && transcript.contains("ticket 7, call 1"), "{transcript}");
    assert_eq!(user.ok_on(&loop_, "GET runs/", json!({}))["results"][0]["output"]["final_message"], CLOSING_TEXT);
    assert_eq!(
        ["growth", "board"].map(|name| server.get(&format!("/v1/contexts/{name}"))["text"].take()),
        ["Notes", "Chart"]
    );
    assert!(server.get("/v1/contexts/growth/feed")["entries"][0]["text"].as_str().unwrap().ends_with(CLOSING_TEXT));

    assert_eq!(mail.message("has an unverified result")["To"][0]["Address"], "owner@example.com");
    server.patience.wait_until(
        "Slack is told",
        || slack.calls(),
        |calls| calls.iter().any(|asked| asked.body["channel"] == "C42"),
    );
    assert_eq!(user.get("/v1/notices")["notices"][0]["topic"], "unverified");
}

#[test]
fn by_default_a_run_may_only_read_through_rondos_tools() {
    let server = Server::new();
    let user = User::admin(&server);
    let fields = json!({"visibility": "team", "context_target": {"channel_id": "growth", "name": "Growth"}});
    let loop_ = user.make_with(fields, shell(&request("rondo", "tools/list", json!({}))));
    let offered = || {
        let listed = user.finish(&loop_)["summary"].to_string();
        ["read_context", "record_finding", "update_context", "update_canvas"].map(|tool| listed.contains(tool))
    };
    assert_eq!(offered(), [true, false, false, false]);
    user.ok_on(&loop_, "PATCH", json!({"connectors": {"posthog_mcp_scopes": "full"}}));
    assert_eq!(offered(), [true, true, false, false]);
}

#[test]
fn an_environment_is_private_until_shared_and_never_shows_its_values() {
    let server = Server::new();
    let [owner, other] = ["owner", "other"].map(|name| User::member(&server, name));
    let variables = json!({"B_TOKEN": "made-up-value-1234", "A": "1"});
    let environment =
        owner.ok(&format!("POST {ENVIRONMENTS}"), json!({"name": "Staging", "environment_variables": variables}));
    assert_eq!(
        pick(
            &environment,
            "network_access_level effective_domains private environment_variable_keys created_by.first_name"
        ),
        json!(["full", [], true, ["A", "B_TOKEN"], "owner"])
    );
    let path = format!("{ENVIRONMENTS}{}/", environment["id"].as_str().unwrap());
    assert_eq!(
        (&other.get(ENVIRONMENTS)["count"], other.call(&other.key, &format!("GET {path}"), json!({})).0),
        (&json!(0), 404)
    );
    assert_eq!(other.refusal(json!({"sandbox_environment": environment["id"]})), "invalid_input sandbox_environment");

    let edit = |body| owner.call(&owner.key, &format!("PATCH {path}"), body).1;
    let custom =
        edit(json!({"private": false, "network_access_level": "custom", "allowed_domains": ["api.example.com"]}));
    assert_eq!(pick(&custom, "effective_domains has_environment_variables"), json!([["api.example.com"], true]));
    assert_eq!(
        pick(&edit(json!({"include_default_domains": true})), "effective_domains.0 effective_domains.1"),
        json!(["api.example.com", "registries"])
    );
    for (field, value) in [
        ("environment_variables", json!({"LD_PRELOAD": "x"})),
        ("environment_variables", json!({"ANTHROPIC_API_KEY": "x"})),
        ("allowed_domains", json!(["full"])),
        ("custom_image_id", environment["id"].clone()),
    ] {
        assert_eq!(edit(json!({field: value}))["attr"], field);
    }
    let run =
        other.finish(&other.make_with(json!({"sandbox_environment": environment["id"]}), shell("echo $A $B_TOKEN")));
    let shown = format!("{run}{}{}", other.get(ENVIRONMENTS), server.get("/v1/environments"));
    assert!(run["summary"].as_str().unwrap().starts_with("1 ") && !shown.contains("made-up-value"), "{shown}");
    assert_eq!([&other, &owner].map(|user| user.call(&user.key, &format!("DELETE {path}"), json!({})).0), [403, 204]);
}
