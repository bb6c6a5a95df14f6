//! Messages to a served run, with a command as the agent.

use std::fs;

use axum::{Json, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{ASK, FIX, FIXED, Project, Sleeper, model::Model, patience, pick, server::Server};

/// An agent that asks until it has been answered, and counts its turns in a file.
fn asker(server: &Server) -> Value {
    let command = format!("echo turn >> turns; if grep -q 'Write fixed' $RONDO_PROMPT; then {FIX}; else {ASK}; fi");
    json!({"command": command, "checks": FIXED, "repos": server.project.path("repo")})
}

#[test]
fn a_question_reaches_the_owner_and_its_answers_make_one_line_of_runs() {
    let mut server = Server::start(Project::new(), &["--public-url", "https://rondo.example"]);
    let channel = Model::new(|_| Json(json!({})).into_response());
    server.ok("PUT /v1/connections/push", json!({"type": "ntfy", "url": channel.url}));
    let mut keys = asker(&server);
    keys["notify"] = "ntfy:loops".into();
    let first = server.fire(&server.create(keys));
    let asked = server.until_status(&first, "finished");
    assert_eq!(pick(&asked, "outcome choices"), json!(["needs_input", ["fixed", "mended"]]));
    let id = asked["id"].as_str().unwrap();
    let told = || channel.calls().iter().map(|request| request.body.to_string()).collect();
    for part in ["Which word?", "mended", &format!("https://rondo.example/runs/{id}"), &format!("rondo reply {id}")] {
        server.patience.wait_for_words(part, told);
    }

    server.restart();
    let second = format!("/v1/runs/{}", server.rondo(&["reply", "loop-0", "Write fixed."])["run_id"].as_str().unwrap());
    let answered = server.until_status(&second, "finished");
    assert_eq!(pick(&answered, "outcome continues messages.0.author"), json!(["verified", id, "admin"]));

    // A message to the first run goes to the latest, so that no work is left behind.
    let third = server.until_status(&server.say(&first, "Write fixed once more."), "finished");
    assert_eq!([&third["continues"], &server.get(&first)["continued_by"]], [&answered["id"], &third["id"]]);
    let patch = server.get(&format!("/v1/runs/{}/artifacts/changes.patch", third["id"].as_str().unwrap()));
    assert!(patch.as_str().unwrap().contains("+fixed\n") && patch.as_str().unwrap().ends_with("+turn\n+turn\n+turn\n"));
}

#[test]
fn a_message_in_any_step_reaches_the_agent_once_across_a_crash() {
    let mut server = Server::new();
    for step in ["setup", "command", "checks"] {
        let sleeper = Sleeper::with_patience(patience::FAILOVER);
        let wait = format!("{}; until [ -e go ]; do sleep 0.01; done; rm go", sleeper.detach());
        let line = |name: &str| if name == step { wait.as_str() } else { "true" };
        let command = format!("grep -c 'Write fixed' $RONDO_PROMPT > seen && {FIX} && exit; {}", line("command"));
        let run = server.fire(&server.create(json!({
            "repos": server.project.path("repo"), "setup": line("setup"), "command": command,
            "checks": format!("{FIXED} && exit; {}", line("checks")), "evidence": false,
        })));
        sleeper.wait_until_alive();
        assert_eq!(server.say(&run, "Write fixed."), run);
        server.kill();
        sleeper.wait_until_gone();
        server.restart();
        if step != "command" {
            sleeper.wait_until_alive();
            let space = if step == "setup" { "agent" } else { "check" };
            fs::write(server.project.path(&run.replace("/v1", "data")).join(space).join("work/go"), "").unwrap();
        }

        let finished = server.until_status(&run, "finished");
        assert_eq!(pick(&finished, "outcome continued_by"), json!(["verified", null]), "{step}: {finished}");
        let patch = server.get(&format!("{run}/artifacts/changes.patch"));
        assert!(
            patch.as_str().unwrap().contains("\n+1\n") && patch.as_str().unwrap().contains("+fixed"),
            "{step}: {patch}"
        );
        assert_eq!(server.transcript(&finished).matches("== Message from").count(), 1, "{step}");
    }
}

#[test]
fn a_message_that_a_run_ends_without_starts_the_next_unless_the_run_was_cancelled() {
    let server = Server::new();
    let command =
        "grep -o 'Say [a-z]*' $RONDO_PROMPT && exit; touch ready; until [ -e go ]; do sleep 0.01; done; exit 1";
    let loop_path = server.create(json!({"command": command, "limits": {"run": {"time": "4s"}}}));
    let timed_out = server.fire(&loop_path);
    server.project.until_live_file("ready");
    server.say(&timed_out, "Say one.");
    let runs = server.until_runs(&loop_path, 2);
    assert_eq!(pick(&json!(runs), "0.reason 1.continues 1.summary"), json!(["timeout", runs[0]["id"], "Say one"]));

    let cancelled = server.fire(&loop_path);
    server.project.until_live_file("ready");
    server.say(&cancelled, "Say two.");
    server.ok(&format!("POST {cancelled}/cancel"), json!({}));
    assert_eq!(server.until_status(&cancelled, "finished")["messages"][0]["taken_at"], Value::Null);
    assert_eq!(server.until_status(&server.say(&cancelled, "Say three."), "finished")["summary"], "Say two\nSay three");
    assert_eq!(server.finished_runs(&loop_path).len(), 4);
}
