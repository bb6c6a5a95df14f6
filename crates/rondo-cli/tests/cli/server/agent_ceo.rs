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

/// Makes a loop with this pattern and these roles as its participants, and gives its path once it has completed.
fn completed(server: &Server, pattern: &str, roles: &[&str], params: Value, turns: u64) -> String {
    let mut body = body(turns);
    let members: Value =
        roles.iter().map(|role| json!({"member_id": format!("The {role}"), "binding": role})).collect();
    let spec = &mut body["spec"];
    spec["pattern_id"] = pattern.into();
    spec["participants"] = members;
    spec["pattern_params"].as_object_mut().unwrap().extend(params.as_object().unwrap().clone());
    let path = format!("{BASE}/loops/{}", server.ok(&format!("POST {BASE}/loops"), body)["loop_id"].as_str().unwrap());
    server.until_status(&path, "completed");
    path
}

fn members_by_output(server: &Server, path: &str) -> Value {
    let outputs = server.get(&format!("{path}/artifacts"))["outputs"].take();
    let pair = |output: &Value| (output["name"].as_str().unwrap().to_owned(), output["member_id"].clone());
    Value::Object(outputs.as_array().unwrap().iter().map(pair).collect())
}

#[test]
fn several_participants_work_in_turn_or_compete_and_each_output_names_its_member() {
    let server = Server::new();
    let verdict = r#"grep -qs draft $RONDO_MADE/draft.md && status=revise; echo "{\"status\": \"${status:-accept}\"}" > $RONDO_OUT/result.json"#;
    for (role, line) in [
        ("writer", "echo draft > $RONDO_OUT/draft.md"),
        ("editor", "ls $RONDO_OUT > $RONDO_OUT/final.md"),
        ("critic", verdict),
    ] {
        server.ok(&format!("PUT /v1/roles/{role}"), json!({"command": format!("{line}; echo By the {role}.")}));
    }
    let in_turn = members_by_output(&server, &completed(&server, "solo-loop", &["writer", "editor"], json!({}), 1));
    assert_eq!(
        in_turn,
        json!({
            "summary.md": "The editor", "draft.md": "The writer", "final.md": "The editor",
            "by-stage/the-writer/summary.md": "The writer", "by-stage/the-editor/summary.md": "The editor",
        })
    );
    let rivals = members_by_output(&server, &completed(&server, "observed-loop", &["writer", "editor"], json!({}), 1));
    assert_eq!(
        rivals,
        json!({
            "summary.md": "The editor", "final.md": "The editor",
            "by-candidate/1/summary.md": "The writer", "by-candidate/1/draft.md": "The writer",
            "by-candidate/2/summary.md": "The editor", "by-candidate/2/final.md": "The editor",
        })
    );
}

#[test]
fn the_ralph_and_autoresearch_patterns_go_on_from_their_last_tick() {
    let server = with_roles();
    let repo = server.project.path("repo");
    let patterns = server.get(&format!("{BASE}/loop/patterns/capability"))["patterns"].take();
    assert_eq!([&patterns[2]["pattern_id"], &patterns[3]["pattern_id"]], ["ralph-loop", "autoresearch-loop"]);

    server.ok("PUT /v1/roles/builder", json!({"command": "if [ -e one ]; then touch two; else touch one; fi"}));
    let params = json!({"repo": repo, "checks": ["true"], "reset_context_each_step": true});
    assert_eq!(server.get(&completed(&server, "ralph-loop", &["builder"], params, 9))["step"], 3);

    for (role, lines) in [("slow", 1), ("fast", 2)] {
        server.ok(
            &format!("PUT /v1/roles/{role}"),
            json!({"command": format!("seq {lines} >> status.txt"), "repos": repo}),
        );
    }
    let params = json!({"objective_metric": "wc -l < status.txt", "keep_rule": "higher", "experiment_budget": 60});
    completed(&server, "autoresearch-loop", &["slow", "fast"], params, 2);
    assert_eq!(server.get("/v1/runs")["runs"][0]["metric"], json!({"before": 3.0, "after": 5.0}));
}
