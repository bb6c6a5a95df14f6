//! The agent.ceo API.

use serde_json::{Value, json};

use crate::support::server::Server;

const BASE: &str = "/api/v1/orgs/default";

pub fn body(turns: u64) -> Value {
    let member = |name: &str, role: &str| json!({"member_id": format!("the-{name}"), "kind": "org_role", "binding": name, "role": role});
    json!({"card_id": "cron", "spec": {
        "pattern_id": "solo-loop", "org_id": "default", "label": "digest",
        "observer": member("critic", "observer"), "participants": [member("writer", "observed")],
        "pattern_params": {"goal": "Write the digest.", "artifact_kind": "summary"},
        "schedule": {"every_seconds": 1}, "budget": {"max_turns": 500, "max_wall_minutes": 3},
        "stop_conditions": [{"type": "max_turns", "params": {"max_turns": turns}}],
    }})
}

fn with_roles() -> Server {
    let server = Server::new();
    server.ok("PUT /v1/roles/writer", json!({"command": "head -3 | xargs", "instructions": "Be brief."}));
    server.ok(
        "PUT /v1/roles/critic",
        json!({"command": r#"echo '{"status": "revise", "summary": "Dull."}' > $RONDO_OUT/result.json"#}),
    );
    server
}

#[test]
fn a_loop_produces_is_observed_and_completes_at_its_turn_cap() {
    let server = with_roles();
    assert_eq!(
        server.get(&format!("{BASE}/loop/patterns/capability"))["eligible_agents"],
        json!(["claude", "codex", "critic", "writer"])
    );
    let (status, created) = server.call(&server.key, &format!("POST {BASE}/loops"), body(2));
    let id = created["loop_id"].as_str().unwrap();
    let path = format!("{BASE}/loops/{id}");
    assert_eq!((status, &server.until_status(&path, "completed")["step"]), (202, &json!(2)));

    let output = server.get(&format!("{path}/output?limit=1"));
    assert_eq!((&output["count"], &output["total"]), (&json!(1), &json!(2)));
    assert_eq!(
        output["ticks"][0]["observer"],
        json!({"member_id": "the-critic", "verdict": "revise", "summary": "Dull."})
    );
    let artifacts = server.get(&format!("{path}/artifacts"));
    let first = &artifacts["outputs"][0];
    assert_eq!(
        (&artifacts["total"], &first["member_id"], &first["preview"]),
        (&json!(2), &json!("the-writer"), &json!("Be brief. Write the digest."))
    );
    assert_eq!(server.get(&format!("/v1/loops/{id}"))["label"], "digest");
}

#[test]
fn signals_steer_a_loop() {
    let server = with_roles();
    let path =
        format!("{BASE}/loops/{}", server.ok(&format!("POST {BASE}/loops"), body(500))["loop_id"].as_str().unwrap());
    for (signal, status) in
        [("pause", "paused"), ("resume", "running"), ("drain", "drained"), ("resume", "running"), ("stop", "stopped")]
    {
        server.ok(&format!("POST {path}/signal"), json!({"signal_type": signal}));
        server.until_status(&path, status);
    }
    assert_eq!(server.get(&format!("{BASE}/loops"))["loops"][0]["receipt"]["confirmed"], true);
}
