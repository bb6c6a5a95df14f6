//! Making, reading, changing and deleting loops.

use rondo_testkit::{TestApp, on_both};
use serde_json::{Value, json};

use super::requests::{LOOPS, cron, line_for, make, must, native, on, read, refusal, try_make};
use crate::client::{ORIGIN, pick, server};

on_both!(
    a_loop_is_made_listed_renamed_and_deleted,
    a_model_and_an_effort_must_suit_the_adapter,
    nested_objects_merge_and_lists_are_replaced,
    the_cap_counts_everyones_loops_of_this_api_and_a_list_has_pages,
    pausing_disarms_a_schedule_and_enabling_arms_it,
    bad_input_has_their_shape_names_the_field_and_stores_nothing,
);

/// Gives every field of a new loop in its order, with the id and the times of `made`.
fn with_defaults(made: &Value) -> Value {
    let channel = json!({"enabled": false, "events": [], "params": {}});
    let behaviors =
        json!({"create_prs": false, "watch_ci": false, "fix_review_comments": false, "max_fix_iterations": 3});
    json!({
        "id": made["id"], "team_id": 1, "created_by_id": 2, "name": "Nightly audit", "description": "",
        "visibility": "personal", "instructions": "Audit.", "runtime_adapter": "claude", "model": "",
        "reasoning_effort": null, "repositories": [], "sandbox_environment_id": null, "enabled": true,
        "disabled_reason": null, "overlap_policy": "skip", "behaviors": behaviors,
        "connectors": {"mcp_installation_ids": [], "posthog_mcp_scopes": "read_only"},
        "notifications": {"push": channel, "email": channel, "slack": channel},
        "context_target": null, "internal": false, "origin_product": "user_created", "last_run_at": null,
        "last_run_status": null, "last_error": null, "consecutive_failures": 0, "created_at": made["created_at"],
        "updated_at": made["updated_at"], "triggers": [], "skill_bundles": [],
    })
}

async fn a_loop_is_made_listed_renamed_and_deleted(app: TestApp) {
    let admin = server(app).await;
    let user = admin.member("one").await;
    let made = make(&user, json!({"internal": true, "origin_product": "other", "name": " Nightly audit "})).await;
    assert_eq!(made["created_by_id"], admin.get("/v1/users").await["users"][0]["number"]);
    assert_eq!(made.to_string(), with_defaults(&made).to_string());

    assert_eq!(read(&user, &made).await, made);
    assert_eq!(user.get("/api/projects/@current/loops").await["results"], json!([made]));
    assert_eq!(must(&user, &made, "PATCH", json!({"name": "Other"})).await["name"], "Other");
    assert_eq!(user.status(&line_for(&made, "PUT")).await, 405);
    assert_eq!(user.status(&line_for(&made, "DELETE")).await, 204);
    for line in ["GET", "PATCH", "DELETE", "POST run/", "GET runs/"] {
        assert_eq!(user.status(&line_for(&made, line)).await, 404, "{line}");
    }
}

async fn a_model_and_an_effort_must_suit_the_adapter(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({"model": "", "reasoning_effort": "ultracode"})).await;
    assert_eq!(pick(&made, "model reasoning_effort"), json!(["", "ultracode"]));
    let unsuited = json!({"runtime_adapter": "codex", "reasoning_effort": "ultracode"});
    assert_eq!(refusal(&admin, unsuited).await, "invalid_input reasoning_effort");
    assert_eq!(refusal(&admin, json!({"model": "gpt-5"})).await, "invalid_input model");
    assert_eq!(must(&admin, &made, "PATCH", json!({"model": "any"})).await["model"], "any");
}

async fn nested_objects_merge_and_lists_are_replaced(app: TestApp) {
    let admin = server(app).await;
    let behaviors =
        json!({"create_prs": true, "watch_ci": true, "fix_review_comments": false, "max_fix_iterations": 5});
    let push = json!({"enabled": true, "events": ["run_failed", "pr_created"], "params": {"a": 1}});
    let made = make(&admin, json!({"behaviors": behaviors, "notifications": {"push": push}})).await;
    assert_eq!(pick(&made, "behaviors notifications.push"), json!([behaviors, push]));

    let push = json!({"events": ["pr_merged"], "params": {"b": 2}});
    let change = json!({"behaviors": {"watch_ci": false}, "notifications": {"push": push}});
    let changed = must(&admin, &made, "PATCH", change).await;
    assert_eq!(
        pick(&changed, "behaviors.create_prs behaviors.watch_ci behaviors.max_fix_iterations notifications.push"),
        json!([true, false, 5, {"enabled": true, "events": ["pr_merged"], "params": {"a": 1, "b": 2}}])
    );
    assert_eq!(admin.get(&native(&made)).await["notify"], json!([{"to": "inbox", "on": ["pull_request_merged"]}]));
}

async fn the_cap_counts_everyones_loops_of_this_api_and_a_list_has_pages(app: TestApp) {
    let admin = server(app).await;
    let first = make(&admin, json!({})).await;
    make(&admin.member("other").await, json!({})).await;
    assert_eq!(pick(&admin.get(LOOPS).await, "count total_loop_count max_loops_per_team"), json!([1, 2, 100]));

    for _ in 2..100 {
        make(&admin, json!({})).await;
    }
    let capped = try_make(&admin, json!({})).await;
    assert_eq!(capped.status, 429);
    assert_eq!(pick(&capped.body, "error code limit"), json!(["loop_safety_limit", "max_loops_per_team", 100]));
    let page = admin.get(&format!("{LOOPS}?limit=nine&offset=10")).await;
    let from = |offset| format!("{ORIGIN}{LOOPS}?limit=50&offset={offset}");
    assert_eq!(pick(&page, "count total_loop_count next previous"), json!([99, 100, from(60), from(0)]));

    admin.create_loop("native", json!({})).await;
    assert_eq!(admin.status(&line_for(&first, "DELETE")).await, 204);
    make(&admin, json!({})).await;
}

async fn pausing_disarms_a_schedule_and_enabling_arms_it(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin, json!({"triggers": [cron("0 3 * * MON")], "enabled": false})).await;
    let state = |loop_: &Value| pick(loop_, "enabled disabled_reason triggers.0.schedule_sync_status");
    assert_eq!(state(&made), json!([false, null, "pending"]));
    admin.ok(&format!("POST {}/stop", native(&made)), json!({})).await;
    assert_eq!(state(&read(&admin, &made).await), json!([false, "stopped", "pending"]));
    assert_eq!(state(&must(&admin, &made, "PATCH", json!({"enabled": true})).await), json!([true, null, "synced"]));
}

async fn bad_input_has_their_shape_names_the_field_and_stores_nothing(app: TestApp) {
    let admin = server(app).await;
    let unknown_id = "0199c0de-0000-7000-8000-000000000000";
    let notify = |channel: &str| json!({"notifications": {channel: {"enabled": true, "events": ["run_failed"]}}});
    let cases = [
        (json!({"name": " "}), "blank name"),
        (json!({"name": "n".repeat(401)}), "max_length name"),
        (json!({"instructions": null}), "null instructions"),
        (json!({"overlap_policy": "queue"}), "invalid_choice overlap_policy"),
        (json!({"behaviors": {"max_fix_iterations": 11}}), "max_value behaviors__max_fix_iterations"),
        (json!({"repositories": {}}), "not_a_list repositories"),
        (json!({"sandbox_environment": unknown_id}), "does_not_exist sandbox_environment"),
        (json!({"connectors": {"mcp_installation_ids": ["unknown"]}}), "invalid_input connectors"),
        (json!({"triggers": [cron("@daily")]}), "invalid_input triggers__0__cron_expression"),
        (json!({"triggers": [{"type": "api", "config": {"a": 1}}]}), "invalid_input triggers__0__config"),
        (notify("slack"), "invalid_input notifications"),
        (notify("email"), "invalid_input notifications"),
    ];
    for (fields, expected) in cases {
        assert_eq!(refusal(&admin, fields).await, expected);
    }
    for (body, status) in [(json!({"name": ""}), 400), (json!({}), 404)] {
        assert_eq!(on(&admin, &json!({"id": unknown_id}), "PATCH", body).await.status, status);
    }
    let senders =
        [(&*admin.key, "{", "parse_error"), ("wrong", "{}", "authentication_failed"), ("", "", "not_authenticated")];
    for (key, body, code) in senders {
        let sender = admin.with_key(key).with_header("content-type", "application/json");
        assert_eq!(sender.send(&format!("POST {LOOPS}"), body).await.body["code"], code);
    }
    assert_eq!(admin.get(LOOPS).await["count"], 0);
}
