//! The adapter for agent.ceo's API.

use jiff::SignedDuration;
use rondo_core::{outcome::Reason, run::ArtifactKind};
use rondo_testkit::{TestApp, ended, on_both};
use serde_json::{Value, json};

use crate::client::{Client, pick, server, text};

on_both!(
    a_loop_takes_a_turn_at_each_slot_and_completes_at_its_turn_cap,
    a_pull_request_is_an_output_and_counts_toward_the_total,
    signals_steer_a_loop,
    a_refusal_has_their_shape_and_names_their_field,
);

const BASE: &str = "/api/v1/orgs/default";
const PERIOD: SignedDuration = SignedDuration::from_secs(1);

pub(crate) fn new_loop(turns: u64) -> Value {
    let member = |name: &str, role: &str| json!({"member_id": format!("the-{name}"), "kind": "org_role", "binding": name, "role": role});
    json!({"card_id": "cron", "spec": {
        "pattern_id": "solo-loop", "org_id": "default", "label": "digest",
        "observer": member("critic", "observer"), "participants": [member("writer", "observed")],
        "pattern_params": {"goal": "Write the digest.", "artifact_kind": "summary"},
        "schedule": {"every_seconds": PERIOD.as_secs()}, "budget": {"max_turns": 500, "max_wall_minutes": 3},
        "stop_conditions": [{"type": "max_turns", "params": {"max_turns": turns}}],
    }})
}

async fn with_roles(app: TestApp) -> Client {
    let admin = server(app).await;
    admin.ok("PUT /v1/roles/writer", json!({"command": "true", "instructions": "Be brief."})).await;
    admin.ok("PUT /v1/roles/critic", json!({"command": "true"})).await;
    admin
}

/// Lets one period pass, and gives the number of turns that the loop took in it.
async fn pass_a_period(app: &TestApp) -> usize {
    let running = app.tick().await;
    for run in &running {
        app.finish_with_summary(*run, Reason::NoChecks, "The digest.").await;
    }
    app.clock.advance(PERIOD);
    running.len()
}

async fn a_loop_takes_a_turn_at_each_slot_and_completes_at_its_turn_cap(app: TestApp) {
    let admin = with_roles(app).await;
    let made = admin.call(&format!("POST {BASE}/loops"), new_loop(2)).await;
    assert_eq!(made.status, 202, "{made:?}");
    let id = text(&made.body["loop_id"]);
    let path = format!("{BASE}/loops/{id}");
    for (turns, expected) in [(1, json!(["running", 1])), (1, json!(["completed", 2])), (0, json!(["completed", 2]))] {
        assert_eq!(pass_a_period(&admin.app).await, turns);
        assert_eq!(pick(&admin.get(&path).await, "status step"), expected);
    }
    assert_eq!(pick(&admin.get(&format!("{path}/output?limit=1")).await, "count total"), json!([1, 2]));
    let artifacts = admin.get(&format!("{path}/artifacts")).await;
    assert_eq!(
        pick(&artifacts, "total outputs.0.member_id outputs.0.preview"),
        json!([2, "the-writer", "The digest."])
    );
    assert_eq!(admin.get(&format!("/v1/loops/{id}")).await["label"], "digest");
}

async fn a_pull_request_is_an_output_and_counts_toward_the_total(app: TestApp) {
    let admin = with_roles(app).await;
    let made = admin.call(&format!("POST {BASE}/loops"), new_loop(1)).await;
    let run = admin.app.tick().await[0];
    admin.app.finish_with_artifact(run, ended(Reason::NoChecks), ArtifactKind::PullRequest, "pull-request").await;
    let artifacts = admin.get(&format!("{BASE}/loops/{}/artifacts", text(&made.body["loop_id"]))).await;
    assert_eq!(pick(&artifacts, "count total"), json!([1, 1]));
}

async fn signals_steer_a_loop(app: TestApp) {
    let admin = with_roles(app).await;
    let made = admin.ok(&format!("POST {BASE}/loops"), new_loop(500)).await;
    let path = format!("{BASE}/loops/{}", text(&made["loop_id"]));
    let signals =
        [("pause", "paused"), ("resume", "running"), ("drain", "drained"), ("resume", "running"), ("stop", "stopped")];
    for (signal, status) in signals {
        admin.ok(&format!("POST {path}/signal"), json!({"signal_type": signal})).await;
        assert_eq!(admin.get(&path).await["status"], status);
        let turns = pass_a_period(&admin.app).await + pass_a_period(&admin.app).await;
        assert_eq!(turns > 0, status == "running", "{signal}");
    }
    assert_eq!(admin.get(&format!("{BASE}/loops")).await["loops"][0]["receipt"]["confirmed"], true);
}

async fn a_refusal_has_their_shape_and_names_their_field(app: TestApp) {
    let admin = with_roles(app).await;
    let cases = [
        ("/spec/schedule/every_seconds", json!(-1), "spec.schedule.every_seconds"),
        ("/spec/schedule/every_seconds", json!(0), "spec.schedule.every_seconds"),
        ("/spec/pattern_id", json!("other"), "spec.pattern_id"),
        ("/spec/participants/0/binding", json!("nobody"), "spec.participants[0].binding"),
        ("/spec/pattern_params", json!({}), "spec.pattern_params.goal"),
    ];
    for (pointer, value, field) in cases {
        let mut body = new_loop(1);
        *body.pointer_mut(pointer).unwrap() = value;
        let reply = admin.call(&format!("POST {BASE}/loops"), body).await;
        let said = pick(&reply.body, "error_code errors.0.field");
        assert_eq!((reply.status, said), (422, json!(["validation_error", field])), "{reply:?}");
    }
    let reply = admin.call(&format!("GET {BASE}/loops/made-up/output"), json!({})).await;
    assert!(reply.status == 404 && text(&reply.body["request_id"]).starts_with("req_"), "{reply:?}");
}
