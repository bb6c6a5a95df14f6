//! Making, firing and halting loops.

use axum::{http::StatusCode, response::IntoResponse};
use serde_json::json;

use crate::support::{
    FIXED, Project, Sleeper,
    model::{Model, ask},
    patience,
    server::Server,
};

#[test]
fn a_fired_loop_works_on_an_allowed_repository_and_its_patch_can_be_fetched() {
    let server = Server::new();
    let command = "grep -q '\"ticket\":7' $RONDO_PROMPT && echo fixed > status.txt";
    let loop_path =
        server.create(json!({"command": command, "checks": [FIXED], "repos": [server.project.path("repo")]}));
    let fire = server.ok(&format!("POST {loop_path}/fires"), json!({"payload": {"ticket": 7}}));
    let run = format!("/v1/runs/{}", fire["run_id"].as_str().unwrap());

    assert_eq!(
        (&fire["verdict"], &server.until_status(&run, "finished")["outcome"]),
        (&json!("started"), &json!("verified"))
    );
    assert!(server.get(&format!("{run}/artifacts/changes.patch")).as_str().unwrap().contains("+fixed"));
    assert_eq!(server.call(&server.key, &format!("GET {run}/artifacts/..%2F..%2Fadmin.key"), json!({})).0, 404);
    let actions: Vec<_> =
        server.get("/v1/audit")["entries"].as_array().unwrap().iter().map(|entry| entry["action"].clone()).collect();
    assert_eq!(actions, ["loop.fire", "loop.create"]);
}

#[test]
fn a_git_url_is_fetched_for_each_run_and_a_private_one_only_if_allowed() {
    let project = Project::new();
    let files = project.path("repo/.git");
    let forge = Model::new(move |request| match std::fs::read(files.join(request.path.trim_start_matches("/open/"))) {
        Ok(file) => file.into_response(),
        Err(_) => StatusCode::NOT_FOUND.into_response(),
    });
    let server = Server::start(project, &["--allow-repo", &format!("{}/open", forge.url)]);
    let on = |name: &str, url: String| json!({"name": name, "command": "cat status.txt", "repos": [url]});

    let private = server.fire(&server.create(on("private", format!("https://127.0.0.1:{}/open", forge.port()))));
    assert!(server.until_status(&private, "finished")["detail"].as_str().unwrap().contains("is a private address"));
    assert_eq!(
        (
            server.call(&server.key, "POST /v1/loops", on("similar", format!("{}/opener", forge.url))).0,
            forge.calls().len()
        ),
        (422, 0)
    );

    let loop_path = server.create(on("allowed", format!("{}/open", forge.url)));
    for text in ["one", "two"] {
        server.project.commit(&[("status.txt", text)]);
        server.project.git(&["update-server-info"]);
        let finished = server.until_status(&server.fire(&loop_path), "finished");
        assert_eq!(finished["summary"], text, "{finished}");
    }
}

#[test]
fn a_run_that_cannot_store_its_artifacts_still_ends_and_keeps_its_folder() {
    let server = Server::new();
    let run = server.fire(&server.create(json!({"command": "touch ready; until [ -e go ]; do sleep 0.01; done"})));
    server.project.until_live_file("ready");
    server.project.write(&run.replace("/v1/runs", "data/artifacts"), "in the way");
    std::fs::write(server.project.live_run().unwrap().join("agent/work/go"), "").unwrap();
    assert!(
        server.until_status(&run, "finished")["reason"] == "internal_error"
            && server.project.live_file("ready").is_some()
    );
}

#[test]
fn a_loop_with_no_repository_is_checked_on_what_it_made() {
    let server = Server::new();
    let run = server.fire(&server.create(json!({"command": "echo a > report.md", "checks": ["test -s report.md"]})));
    assert_eq!(server.until_status(&run, "finished")["outcome"], "verified");
}

#[test]
fn a_stop_answers_with_proof_and_only_a_person_resumes() {
    let model = Model::using(10);
    let sleeper = Sleeper::new();
    let server = Server::start(Project::new().model(&model), &[]);
    let command = format!("{}; trap '' TERM; {}; wait", ask("m", 1, 9), sleeper.detach());
    let loop_path = server.create(json!({"command": command, "triggers": [{"every": "1s"}]}));
    sleeper.wait_until_alive();
    let queued = server.fire(&loop_path);

    let receipt = server.ok(&format!("POST {loop_path}/stop"), json!({"reason": "enough"}));
    assert!(!sleeper.is_alive() && receipt["last_model_call"].is_string());
    let counts = ["confirmed", "processes_left", "tokens_revoked", "queued_runs_cancelled", "triggers_fenced"]
        .map(|key| receipt[key].clone());
    assert_eq!((json!(counts), &server.get(&queued)["outcome"]), (json!([true, 0, 1, 1, 1]), &json!("stopped")));

    let rechecked = patience::TIMER.wait_until(
        "the stop has been checked again",
        || server.get(&loop_path)["receipt"].take(),
        |receipt| !receipt["recheck"].is_null(),
    )["recheck"]
        .take();
    assert_eq!((&rechecked["runs_since"], &rechecked["model_calls_since"]), (&json!(0), &json!(0)));
    let edited = server.ok(&format!("PATCH {loop_path}"), json!({"command": "true"}));
    assert_eq!(
        (&edited["status"], &edited["status_reason"], &edited["revision"]),
        (&json!("stopped"), &json!("enough"), &json!(2))
    );
    server.ok(&format!("POST {loop_path}/resume"), json!({}));
    assert_eq!(server.until_status(&server.fire(&loop_path), "finished")["outcome"], "unverified");
}

#[test]
fn one_run_can_be_cancelled_and_an_archived_loop_frees_its_name() {
    let server = Server::new();
    let sleeper = Sleeper::new();
    let loop_path = server.create(json!({"command": format!("{}; wait", sleeper.detach())}));
    let first = server.fire(&loop_path);
    let second = server.fire(&loop_path);
    sleeper.wait_until_alive();
    server.ok(&format!("POST {first}/cancel"), json!({}));
    assert_eq!(server.until_status(&first, "finished")["outcome"], "stopped");
    server.until_status(&second, "running");

    let same_name = || server.call(&server.key, "POST /v1/loops", json!({"name": "loop-0", "command": "true"})).0;
    assert_eq!(same_name(), 409);
    server.ok(&format!("POST {loop_path}/archive"), json!({}));
    assert_eq!((same_name(), server.call(&server.key, &format!("POST {loop_path}/resume"), json!({})).0), (201, 409));
    assert!(!sleeper.is_alive());
}

#[test]
fn a_served_loop_cannot_open_a_private_address() {
    let server = Server::new();
    let private = Model::using(1);
    let command = format!("curl -sf {0} || no_proxy= NO_PROXY= curl -sf {0} || echo refused", private.url);
    let run =
        server.fire(&server.create(json!({"command": command, "network": [format!("127.0.0.1:{}", private.port())]})));
    assert_eq!((&server.until_status(&run, "finished")["summary"], private.calls().len()), (&json!("refused"), 0));
}

#[test]
fn a_reader_of_events_goes_on_where_it_left_off() {
    let server = Server::new();
    let run = server.fire(&server.create(json!({"command": "echo first; echo second"})));
    server.until_status(&run, "finished");
    let offset = server.get(&format!("{run}/artifacts/transcript.log")).as_str().unwrap().find("second").unwrap();
    let request = server.request(&format!("GET {run}/events")).bearer_auth(&server.key).header("last-event-id", offset);
    let events = server.answer(request).1;
    let events = events.as_str().unwrap().split_once("event: end").unwrap().0;
    assert!(events.contains("data: second\n") && !events.contains("first"), "{events}");
}
