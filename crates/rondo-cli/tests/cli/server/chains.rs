//! Loops that the end of another loop's run starts.

use serde_json::{Value, json};

use crate::support::{FIX, FIXED, Sleeper, pick, server::Server};

fn after(name: &str, line: &str) -> Value {
    json!({"command": line, "triggers": {"on": "rondo:run.finished", "when": {"event.loop": name}}})
}

#[test]
fn a_finished_run_starts_the_next_loop_which_reads_its_artifacts_and_cannot_change_them() {
    let mut server = Server::new();
    let mut next = after(
        "first",
        "! touch $RONDO_PREVIOUS/x 2>/dev/null && cat $RONDO_PREVIOUS/notes/a.md; echo $RONDO_INPUT_said",
    );
    next["inputs"] = json!({"said": "{{ event.outcome }}: {{ event.summary }}"});
    next["checks"] = "grep -q fixed $RONDO_PREVIOUS/changes.patch".into();
    let next = server.create(next);
    let line = format!("{FIX}; mkdir $RONDO_OUT/notes; echo A note. > $RONDO_OUT/notes/a.md; echo Mended.");
    let first = server.run(json!({"name": "first", "command": line, "checks": FIXED}));
    server.restart();
    assert_eq!(server.until_runs(&next, 1)[0]["summary"], "A note.\nverified: Mended.");
    assert_eq!(server.until_fires(&next, 2), ["started admitted", "skipped own_write"]);

    server.until_events("rondo:run.finished", 2);
    let event = server.get(&format!("/v1/events/{}", server.get("/v1/events")["events"][1]["id"].as_str().unwrap()));
    assert_eq!(pick(&event["payload"], "loop run_id pull_request depth"), json!(["first", first["id"], null, 0]));

    // A rehearsal of a loop that does not exist yet finds the event too.
    server.project.write_loop(after("first", "true"));
    assert_eq!(pick(&server.rondo(&["rehearse", ".rondo/task.md"]), "proposed.runs proposed.skipped"), json!([1, 1]));
}

#[test]
fn two_loops_that_start_each_other_end_at_the_depth_of_a_chain() {
    let server = Server::new();
    let named = |name: &str, other: &str| {
        let mut keys = after(other, "true");
        keys["name"] = name.into();
        server.create(keys)
    };
    let (ping, pong) = (named("ping", "pong"), named("pong", "ping"));
    server.fire(&ping);
    assert_eq!(server.until_fires(&ping, 7).last().unwrap(), "refused chain_too_deep");
    assert_eq!([&ping, &pong].map(|path| server.finished_runs(path).len()), [3, 3]);
}

#[test]
fn a_personal_loops_end_is_heard_only_by_its_owners_personal_loops() {
    let server = Server::new();
    let other = server.with_key(&server.key_for(None, json!(["read", "write", "fire"])));
    let personal = |mut keys: Value| {
        keys["visibility"] = "personal".into();
        keys
    };
    let reader = after("diary", "cat $RONDO_PREVIOUS/summary.md");
    let named = |name: &str| {
        let mut keys = reader.clone();
        keys["name"] = name.into();
        keys
    };
    let (of_team, of_other) = (server.create(named("team")), other.create(personal(named("other"))));
    let own = server.create(personal(named("own")));
    server.run(personal(json!({"name": "diary", "command": "echo A secret."})));
    assert_eq!(server.until_runs(&own, 1)[0]["summary"], "A secret.");
    assert!(server.until_fires(&of_team, 0).is_empty() && other.until_fires(&of_other, 0).is_empty());
    assert_eq!(other.get("/v1/events")["events"], json!([]));
}

#[test]
fn a_cancelled_run_is_announced_and_nothing_follows_a_stop() {
    let server = Server::new();
    let sleeper = Sleeper::new();
    let first = server.create(json!({"name": "first", "command": format!("{}; wait", sleeper.detach())}));
    let next = server.create(after("first", "true"));
    let cancelled = server.fire(&first);
    sleeper.wait_until_alive();
    server.ok(&format!("POST {cancelled}/cancel"), json!({}));
    server.until_runs(&next, 1);

    server.fire(&first);
    sleeper.wait_until_alive();
    assert_eq!(server.ok(&format!("POST {first}/stop"), json!({}))["confirmed"], true);
    assert_eq!(server.get("/v1/events")["events"].as_array().unwrap().len(), 2);
}
