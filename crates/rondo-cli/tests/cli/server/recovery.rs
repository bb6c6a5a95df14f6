//! The server is killed, and its runs go on.

use std::{fs, path::Path};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{
    FIXED, Project, Sleeper,
    model::Model,
    patience, pick,
    script::scripted,
    server::Server,
    staged::{passes, staged},
};

#[test]
fn a_run_that_is_killed_in_any_step_goes_on_and_leaves_no_process() {
    let mut server = Server::new();
    for step in ["setup", "command", "checks", "reviewer"] {
        let sleeper = Sleeper::with_patience(patience::FAILOVER);
        // The step hangs until the test lets it go on, which it does only after the restart.
        let wait = format!("{}; until [ -e go ]; do sleep 0.01; done", sleeper.detach());
        let line = |name: &str, line: &str| if name == step { format!("{line}; {wait}") } else { line.to_owned() };
        let loop_path = server.create(json!({
            "repos": [server.project.path("repo")],
            "setup": line("setup", "true"),
            "command": line("command", "echo fixed > status.txt; echo pass >> passes"),
            "checks": line("checks", FIXED),
            "reviewer": {"command": line("reviewer", "echo Fine.")},
        }));
        let run = server.fire(&loop_path);
        sleeper.wait_until_alive();
        server.kill();
        sleeper.wait_until_gone();
        server.restart();

        sleeper.wait_until_alive();
        let space = if ["setup", "command"].contains(&step) { "agent" } else { "check" };
        fs::write(server.project.path(&format!("data{}/{space}/work/go", run.trim_start_matches("/v1"))), "").unwrap();
        let finished = server.until_status(&run, "finished");
        assert_eq!(
            (&finished["outcome"], &finished["attempts"], sleeper.is_alive()),
            (&json!("verified"), &json!(1), false),
            "{step}"
        );
        let patch = server.get(&format!("{run}/artifacts/changes.patch"));
        assert_eq!(patch.as_str().unwrap().matches("+pass\n").count(), if step == "command" { 2 } else { 1 }, "{step}");
    }
}

#[test]
fn a_run_that_is_killed_in_any_stage_or_candidate_pays_for_no_finished_one_again() {
    let model = Model::using(10);
    let mut server = Server::start(Project::new().model(&model), &["--capacity", "1"]);
    let places = [
        ("plan", "agent"),
        ("plan-check", "check"),
        ("second", "candidates/2/agent"),
        ("second-check", "candidates/2/check"),
        ("choice", "check"),
        ("format", "agent"),
        ("result-check", "check"),
    ];
    for (step, space) in places {
        let sleeper = Sleeper::with_patience(patience::FAILOVER);
        let calls_before = model.calls().len();
        let run = server.fire(&server.create(staged(&server.project, step, &sleeper)));
        if !step.starts_with("plan") {
            server.until_status(&run, "waiting");
            server.restart();
            server.ok(&format!("POST {run}/approve"), json!({}));
        }
        sleeper.wait_until_alive();
        server.kill();
        sleeper.wait_until_gone();
        server.restart();
        sleeper.wait_until_alive();
        fs::write(server.project.path(&format!("data{}/{space}/work/go", &run["/v1".len()..])), "").unwrap();
        if step.starts_with("plan") {
            server.until_status(&run, "waiting");
            server.ok(&format!("POST {run}/approve"), json!({}));
        }

        let finished = server.until_status(&run, "finished");
        assert_eq!(pick(&finished, "outcome candidates.1.won"), json!(["verified", true]), "{step}: {finished}");
        assert_eq!(server.get(&format!("{run}/artifacts/passes")), passes(step), "{step}");
        let calls = finished["spend"]["calls"].as_u64().unwrap();
        let expected = 3 + u64::from(["plan", "second"].contains(&step));
        assert_eq!(
            (calls, (model.calls().len() - calls_before) as u64, sleeper.is_alive()),
            (expected, expected, false),
            "{step}"
        );
    }
}

#[test]
fn a_kill_while_the_winners_workspace_is_moved_loses_nothing() {
    let mut server = Server::new();
    let candidates = json!([{"command": "touch a b"}, {"command": "echo pass >> passes; touch ~/tool"}]);
    let stages = json!([{"name": "build", "candidates": candidates}, {"name": "use", "command": "test -e ~/tool"}]);
    let loop_path =
        server.create(json!({"repos": [server.project.path("repo")], "stages": stages, "checks": "test -e passes"}));
    for marker in ["candidates/2/vault", "candidates/2/filled", "agent/work/passes", "stage", "check"] {
        let finished = run_with_a_kill_at(marker, &mut server, &loop_path);
        assert_eq!(pick(&finished, "outcome changes.files_changed"), json!(["verified", 1]), "{marker}: {finished}");
    }
}

/// Fires the loop, kills the server as soon as the run's folder has `marker`, and gives the finished run.
fn run_with_a_kill_at(marker: &str, server: &mut Server, loop_path: &str) -> Value {
    let run = server.fire(loop_path);
    let marker_file = server.project.path(&run.replace("/v1", "data")).join(marker);
    // The wait has no pause, or it would miss the moment.
    let run_without_marker = || (!(0..10_000).any(|_| marker_file.exists())).then(|| server.get(&run));
    server.patience.spin_until(&format!("the run has made {marker} or has finished"), run_without_marker, |run| {
        run.as_ref().is_none_or(|run| run["status"] == "finished")
    });
    server.restart();
    server.until_status(&run, "finished")
}

#[test]
fn a_run_survives_kills_in_its_first_milliseconds() {
    let mut server = Server::new();
    let loop_path = server
        .create(json!({"repos": [server.project.path("repo")], "command": "echo fixed > status.txt", "checks": FIXED}));
    for marker in ["lock", "agent", "vault/git", "prompt.md", "vault/staging", "check"] {
        let finished = run_with_a_kill_at(marker, &mut server, &loop_path);
        assert_eq!(finished["outcome"], "verified", "{marker}: {finished}");
    }
}

#[test]
fn an_interrupted_agent_goes_on_with_its_conversation() {
    let model = scripted(100);
    let sleeper = Sleeper::with_patience(patience::INSTALL);
    let mut server = Server::start(Project::new().model(&model).with_agent_cache(), &[]);
    let instructions =
        format!("[[sh:echo before-$((6*7))]] [[sh:test -e seen || {{ touch seen; {}; wait; }}]]", sleeper.detach());
    let run = server.fire(&server.create(json!({"agent": "claude", "instructions": instructions})));
    sleeper.wait_until_alive();
    // Claude Code saves a turn a moment after it has ended.
    let is_saved = |path: &Path| {
        path.extension() == Some("jsonl".as_ref())
            && fs::read_to_string(path).is_ok_and(|text| text.contains("before-42"))
    };
    server.patience.wait_for("a saved conversation that has the first turn", || {
        let mut files = WalkDir::new(server.project.live_run()?.join("agent/home")).into_iter().flatten();
        files.find(|file| is_saved(file.path()))
    });
    server.restart();

    assert_eq!(server.until_status(&run, "finished")["spend"]["calls"], 5);
    assert!(model.calls()[2].body.to_string().contains("before-42"));
}

#[test]
fn a_crash_does_not_give_a_run_its_time_back() {
    let mut server = Server::new();
    // The second half fits the limit only if the restart sets the clock back.
    let command = "[ -e half ] && exec sleep 5; sleep 4.5; touch half; sleep 99";
    let run = server.fire(&server.create(json!({"command": command, "limits": {"run": {"time": "6500ms"}}})));
    server.project.until_live_file("half");
    server.restart();
    assert_eq!(server.until_status(&run, "finished")["reason"], "timeout");
}

#[test]
fn sigterm_lets_live_runs_finish_and_keeps_the_queue() {
    let mut server = Server::new();
    let loop_path = server.create(json!({"command": "touch ready; until [ -e go ]; do sleep 0.01; done"}));
    let live = server.fire(&loop_path);
    let queued = server.fire(&loop_path);
    server.project.until_live_file("ready");
    server.terminate();
    fs::write(server.project.live_run().unwrap().join("agent/work/go"), "").unwrap();
    server.until_exited();
    assert!(!server.project.path("data/server.url").exists());

    server.restart();
    assert_eq!(server.get(&live)["outcome"], "unverified");
    server.until_status(&queued, "running");
}

#[test]
fn embedded_a_second_server_on_the_same_data_is_refused_and_a_foreground_run_is_not() {
    let server = Server::new();
    let sleeper = Sleeper::new();
    server.fire(&server.create(json!({"command": format!("{}; wait", sleeper.detach())})));
    sleeper.wait_until_alive();
    server.project.rondo(&["serve", "--listen", "127.0.0.1:0"]).refused(&["another server is using"]);
    server.project.run(json!({"name": "loop-0", "command": "true"})).ended("unverified", "no_checks");
    assert!(sleeper.is_alive() && server.get("/v1/runs")["runs"].as_array().unwrap().len() == 1);
}

#[test]
fn embedded_deliberate_restarts_never_fail_a_run() {
    let mut server = Server::new();
    let sleeper = Sleeper::new();
    let run =
        server.fire(&server.create(json!({"command": format!("[ -e go ] || {{ {}; wait; }}", sleeper.detach())})));
    for restart in 1..=5 {
        sleeper.wait_until_alive();
        if restart == 5 {
            fs::write(server.project.live_run().unwrap().join("agent/work/go"), "").unwrap();
        }
        server.terminate();
        let health = || server.answer(server.request("GET /healthz"));
        server
            .patience
            .wait_until("it drains", health, |(status, body)| *status == 503 && body["status"] == "draining");
        server.process.signal(rustix::process::Signal::TERM);
        server.until_exited();
        sleeper.wait_until_gone();
        server.restart();
    }
    assert_eq!(server.until_status(&run, "finished")["outcome"], "unverified");
}
