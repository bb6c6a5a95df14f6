//! What keeps a server healthy when it is left alone.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{http::StatusCode, response::IntoResponse};
use serde_json::json;

use crate::support::{
    Project,
    model::{Model, ask, message},
    patience,
    server::Server,
};

#[test]
fn a_429_makes_every_loop_on_the_key_back_off_and_a_stop_keeps_their_work() {
    let model = Model::new(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response());
    let mut server = Server::start(Project::new().model(&model), &[]);
    let keys = json!({"command": format!("touch work; while :; do {}; done", ask("m", 1, 9))});
    let loops = [(); 2].map(|()| server.create(keys.clone()));
    for loop_path in &loops {
        let run = server.until_status(&server.fire(loop_path), "queued");
        assert_eq!(
            (&run["awaits"]["reason"], &server.get(loop_path)["awaits"]),
            (&json!("rate_limited"), &run["awaits"])
        );
        server.restart();
    }
    server.ok(&format!("POST {}/stop", loops[1]), json!({}));
    let stopped = &server.get("/v1/runs")["runs"][0];
    assert_eq!((&stopped["outcome"], &stopped["changes"]["files"][0]["path"]), (&json!("stopped"), &json!("work")));
    assert_eq!((model.calls().len(), &server.get(&loops[0])["failures_in_a_row"]), (1, &json!(0)));
}

#[test]
fn a_run_that_backs_off_goes_on_by_itself_or_once_the_key_is_replaced() {
    for status in [StatusCode::TOO_MANY_REQUESTS, StatusCode::UNAUTHORIZED] {
        let is_first = Arc::new(AtomicBool::new(true));
        let model = Model::new(move |_| match is_first.swap(false, Ordering::SeqCst) {
            true => (status, [("retry-after", "1")]).into_response(),
            false => message(1, 1),
        });
        let mut server = Server::start(Project::new().with_patience(patience::BACKOFF).model(&model), &[]);
        let run = server.fire(&server.create(json!({"command": format!("{} | grep ' 200$'", ask("m", 1, 9))})));
        if status == StatusCode::UNAUTHORIZED {
            assert_eq!(server.until_status(&run, "queued")["awaits"]["reason"], "key_rejected");
            server.restart();
        }
        let finished = server.until_status(&run, "finished");
        assert_eq!(
            (&finished["outcome"], &finished["attempts"], model.calls().len()),
            (&json!("unverified"), &json!(1), 2)
        );
    }
}

#[test]
fn an_account_that_is_out_of_credit_makes_its_runs_wait_and_the_owner_is_told() {
    let model = Model::new(|_| {
        (StatusCode::TOO_MANY_REQUESTS, r#"{"error": {"code": "credit_balance_exhausted"}}"#).into_response()
    });
    let server = Server::start(Project::new().model(&model), &[]);
    let run = server.fire(&server.create(json!({"command": format!("{}; sleep 99", ask("m", 1, 9))})));
    assert_eq!(server.until_status(&run, "queued")["awaits"]["reason"], "key_rejected");
    server.until_notice("out of credit");
}

#[test]
fn a_run_that_backs_off_holds_back_its_loop_and_its_keys() {
    let model = Model::new(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response());
    let server = Server::start(Project::new().model(&model), &[]);
    let concurrency = json!({"keys": ["deploy"]});
    let backing_off = server.create(json!({"command": ask("m", 1, 9), "concurrency": concurrency}));
    let [sharing, apart] =
        [concurrency, json!({})].map(|keys| server.create(json!({"command": "true", "concurrency": keys})));
    let first = server.fire(&backing_off);
    server.until_status(&first, "queued");
    let held = [&backing_off, &sharing].map(|loop_path| server.fire(loop_path));
    server.until_status(&server.fire(&apart), "finished");
    assert!(held.iter().all(|run| server.get(run)["attempts"] == 0 && server.get(run)["status"] == "queued"));

    server.ok(&format!("POST {backing_off}/stop"), json!({}));
    assert_eq!(server.until_status(&held[1], "finished")["outcome"], "unverified");
}

#[test]
fn runs_that_share_a_cap_share_its_two_calls() {
    let model = Model::using(19_700);
    let project = Project::new().model(&model);
    project.write("data/prices.toml", "[models]\ndear = { input = 10, output = 10 }");
    let server = Server::start(project, &["--capacity", "5"]);
    let command = format!("until [ -e go ]; do sleep 0.01; done; while :; do {}; done", ask("dear", 19_700, 300));
    let loop_path =
        server.create(json!({"command": command, "concurrency": {"mode": "allow"}, "limits": {"day": {"usd": 0.5}}}));
    let runs = [(); 5].map(|()| server.fire(&loop_path));
    for run in &runs {
        let folder = server.project.path(&format!("data{}", run.trim_start_matches("/v1")));
        server.project.until_exists(&folder.join("prompt.md"));
        std::fs::write(folder.join("agent/work/go"), "").unwrap();
    }
    assert!(runs.iter().all(|run| server.until_status(run, "finished")["reason"] == "over_budget"));
    assert_eq!(model.calls().len(), 2);
}

#[test]
fn old_transcripts_and_workspaces_go_and_patches_stay() {
    let server = Server::start(Project::new(), &["--keep-runs", "5"]);
    let loop_path = server.create(json!({"command": "touch work"}));
    for _ in 0..50 {
        server.fire(&loop_path);
    }
    let count = |name: &str| server.blobs("artifacts").iter().filter(|key| key.ends_with(name)).count();
    let kept = || (count("changes.patch"), count("transcript.log"), server.project.live_run());
    patience::FLOOD
        .wait_until("50 patches, 5 transcripts and no workspace are kept", kept, |kept| *kept == (50, 5, None));
    assert!(
        server.get("/metrics").as_str().unwrap().contains("rondo_runs_finished_total{outcome=\"unverified\"} 50\n")
    );
}

#[test]
fn a_server_outlives_the_replacement_and_the_removal_of_its_program() {
    let server = Server::start(Project::new().with_own_program(), &[]);
    let keys = json!({"command": "echo x > a.txt", "checks": ["true"]});
    server.project.write_program("next-release", "exit 1");
    std::fs::rename(server.project.path("next-release"), server.project.path("rondo")).unwrap();
    assert_eq!(server.run(keys.clone())["outcome"], "verified");

    std::fs::remove_file(server.project.path("rondo")).unwrap();
    assert_eq!(server.run(keys)["outcome"], "verified");
}
