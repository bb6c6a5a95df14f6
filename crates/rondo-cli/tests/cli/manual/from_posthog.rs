//! `docs/guides/from-posthog.md`.

use serde_json::json;

use super::reader::Reader;
use crate::support::{FIX, Project, pick, script, server::Server};

#[test]
fn a_script_for_posthog_runs_a_loop_and_a_saved_reply_becomes_one() {
    let model = script::running(FIX);
    let server = Server::start(Project::new().model(&model).with_agent_cache(), &[]);
    let mut reader = Reader::new("guides/from-posthog.md", &server.project)
        .replacing("http://127.0.0.1:7447", &server.url)
        .env("RONDO_KEY", &server.key);

    reader.follow("Point your scripts at Rondo");
    let ran = reader.follow("Create a loop and run it");
    assert!(ran.contains(r#"{"created":true,"reason":"created"}"#) && ran.contains("unverified (no_checks)"), "{ran}");
    reader.follow_until("Read the result", "completed");

    // Rondo's own answer stands in for PostHog's.
    let schedule = json!({"type": "schedule", "config": {"cron_expression": "0 3 * * *"}});
    let reply = server.ok(
        "POST /api/projects/1/loops/",
        json!({"name": "Nightly audit", "instructions": "Audit.", "runtime_adapter": "claude", "triggers": [schedule]}),
    );
    server.project.write("repo/loop.json", reply.to_string());
    reader.follow("Import a loop that you already have");
    assert_eq!(
        pick(&server.get("/v1/loops?name=nightly-audit")["loops"][0], "status label triggers.0.cron"),
        json!(["active", "Nightly audit", "0 3 * * *"])
    );
    reader.finish();
}
