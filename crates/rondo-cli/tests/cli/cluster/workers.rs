//! Giving runs to workers, draining those, and stopping a loop that is on one.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    Project, Sleeper,
    cluster::Cluster,
    model::{Model, ask},
    patience, pick,
    services::{Installation, POSTGRES, Temporal},
};

#[test]
fn runs_wait_for_a_worker_with_room_and_their_label() {
    let mut cluster = Cluster::new(Project::new());
    let server = cluster.server();
    let api = &server.api;
    let waiting = api.create(json!({"command": "sleep 99", "concurrency": {"mode": "allow"}}));
    let runs = [(); 4].map(|()| api.fire(&waiting));
    let labelled = api.create(json!({"command": "true", "runs_on": "GPU"}));
    let fire = api.ok(&format!("POST {labelled}/fires"), json!({}));
    assert!(fire["verdict"] == "queued" && fire["detail"].to_string().contains("a worker labelled `gpu`"), "{fire}");

    let running = || runs.iter().filter(|run| api.get(run)["worker"].is_string()).count();
    let _plain = cluster.worker("--capacity 2");
    api.patience.wait_until("two runs have a worker", running, |count| *count == 2);
    assert_eq!(
        [&runs[2], &format!("/v1/runs/{}", fire["run_id"].as_str().unwrap())].map(|run| api.get(run)["status"].take()),
        ["queued"; 2]
    );
    let strong = cluster.worker("--capacity 3 --label gpu,arm");
    assert_eq!(api.until_runs(&labelled, 1)[0]["worker"], strong.name);
    api.patience.wait_until("four runs have a worker", running, |count| *count == 4);
    let listed = cluster.project.rondo(&["workers"]).stdout;
    assert!(listed.contains(&format!("{}  ready   2        3         gpu, arm", strong.name)), "{listed}");
    assert_eq!(pick(&api.ok(&format!("POST {waiting}/stop"), json!({})), "confirmed tokens_revoked"), json!([true, 4]));
}

#[test]
fn a_worker_that_is_drained_finishes_its_run_takes_no_other_and_exits() {
    let mut cluster = Cluster::new(Project::new());
    let server = cluster.server();
    let mut worker = cluster.worker("--lease 6s");
    let api = &server.api;
    let loop_path = api.create(json!({"command": "touch ready; until [ -e go ]; do sleep 0.05; done", "checks": "true", "concurrency": {"mode": "allow"}}));
    let live = api.fire(&loop_path);
    cluster.project.until_exists(&worker.path(&live, "agent/work/ready"));
    cluster.project.rondo(&["workers", "rm", &worker.name]).refused(&["is alive; drain it instead"]);
    cluster.project.rondo(&["workers", "drain", "nobody"]).refused(&["worker"]);
    assert_eq!(cluster.project.rondo(&["workers", "drain", &worker.name, "--json"]).text("status"), "draining");
    let later = api.fire(&loop_path);
    fs::write(worker.path(&live, "agent/work/go"), "").unwrap();
    worker.process.until_exited();
    assert_eq!(
        json!([api.get(&live)["outcome"], api.get(&later)["status"], api.get("/v1/workers")["workers"]]),
        json!(["verified", "queued", []])
    );
    assert_eq!(worker.process.wait().exit, 0);
}

#[test]
fn a_stop_is_confirmed_only_once_the_worker_has_reported_or_is_vouched_for() {
    let model = Model::using(1);
    let mut cluster = Cluster::new(Project::new().model(&model));
    let server = cluster.server();
    let api = &server.api;
    for wakes in [true, false] {
        let worker = cluster.worker("--lease 5s --checkpoint 1s");
        let sleeper = Sleeper::with_patience(patience::FAILOVER);
        let command = format!("touch work; {}; while :; do {}; sleep 0.1; done", sleeper.detach(), ask("m", 1, 9));
        let loop_path = api.create(json!({"command": command, "repos": cluster.project.path("repo")}));
        let run = api.fire(&loop_path);
        sleeper.wait_until_alive();
        cluster.until_checkpoint(&run);
        worker.process.signal(Signal::STOP);

        let receipt = api.ok(&format!("POST {loop_path}/stop"), json!({}));
        assert_eq!(pick(&receipt, "confirmed unreachable_workers"), json!([false, [worker.name]]));
        let calls = model.calls().len();
        let mut other = cluster.worker("");
        let stopped = api.until_status(&loop_path, "stopped");
        assert_eq!(pick(&stopped["receipt"], "confirmed processes_left"), json!([false, 1]));
        assert_eq!(pick(&api.get(&run), "outcome changes.files.0.path"), json!(["stopped", "work"]));
        assert!(!sleeper.is_alive());

        if wakes {
            worker.process.signal(Signal::CONT);
        } else {
            assert_eq!(cluster.project.rondo(&["workers", "rm", &worker.name]).exit, 0);
        }
        let receipt = api.patience.wait_until(
            "the stop is confirmed",
            || api.get(&loop_path)["receipt"].take(),
            |receipt| receipt["confirmed"] == true,
        );
        assert_eq!(
            (pick(&receipt, "processes_left unreachable_workers"), model.calls().len()),
            (json!([0, []]), calls)
        );
        other.process.signal(Signal::TERM);
        worker.process.signal(Signal::TERM);
        other.process.until_exited();
        api.patience.wait_until(
            "no worker is left",
            || api.get("/v1/workers")["workers"].take(),
            |workers| *workers == json!([]),
        );
    }
}

#[test]
fn a_stop_needs_no_temporal() {
    let mut temporal = Temporal::start();
    let sleeper = Sleeper::with_patience(patience::FAILOVER);
    let mut cluster = Cluster::on(Installation::on(&POSTGRES, &temporal), Project::new());
    let server = cluster.server();
    let _worker = cluster.worker("");
    let loop_path =
        server.api.create(json!({"command": format!("{}; wait", sleeper.detach()), "concurrency": {"mode": "allow"}}));
    server.api.fire(&loop_path);
    sleeper.wait_until_alive();
    temporal.0.stop();
    server.api.fire(&loop_path);
    assert!(server.api.ok(&format!("POST {loop_path}/stop"), json!({}))["confirmed"] == true && !sleeper.is_alive());
    assert!(server.api.until_runs(&loop_path, 2).iter().all(|run| run["outcome"] == "stopped"));
}

#[test]
fn the_queues_of_a_workers_labels_share_its_slots() {
    let mut cluster = Cluster::new(Project::new());
    let server = cluster.server();
    let api = &server.api;
    let worker = cluster.worker("--capacity 2 --label gpu,arm");
    // The database now overstates the capacity, as a race of two servers might, so only the worker can hold to it.
    cluster.installation.query("UPDATE workers SET capacity = 9");
    let command = "touch ready; until [ -e go ]; do sleep 0.05; done";
    let loops = [json!("gpu"), json!("arm"), json!(null)]
        .map(|label| api.create(json!({"command": command, "runs_on": label, "concurrency": {"mode": "allow"}})));
    let mut runs: Vec<String> = loops.iter().chain(&loops).map(|loop_| api.fire(loop_)).collect();
    while !runs.is_empty() {
        let at_work = || runs.iter().filter(|run| worker.path(run, "agent/work/ready").exists()).cloned().collect();
        let at_work: Vec<String> = api
            .patience
            .wait_until("the slots are full", at_work, |at_work: &Vec<_>| at_work.len() >= runs.len().min(2));
        assert!(api.get("/v1/workers")["workers"][0]["running"].as_u64() <= Some(2));
        fs::write(worker.path(&at_work[0], "agent/work/go"), "").unwrap();
        assert_eq!(api.until_status(&at_work[0], "finished")["outcome"], "unverified");
        runs.retain(|run| *run != at_work[0]);
    }
}

#[test]
fn a_run_takes_all_its_steps_while_temporal_is_down() {
    let mut temporal = Temporal::start();
    let mut cluster = Cluster::on(Installation::on(&POSTGRES, &temporal), Project::new());
    let server = cluster.server();
    let api = &server.api;
    let worker = cluster.worker("");
    let command = "touch ready; until [ -e go ]; do sleep 0.05; done; echo pass >> passes";
    let run = api.fire(&api.create(json!({"command": command, "checks": "test $(wc -l < passes) = 2"})));
    cluster.project.until_exists(&worker.path(&run, "agent/work/ready"));
    temporal.0.stop();
    fs::write(worker.path(&run, "agent/work/go"), "").unwrap();
    assert_eq!(pick(&api.until_status(&run, "finished"), "outcome attempts"), json!(["verified", 2]));
}

#[test]
fn a_worker_that_is_started_again_goes_on_in_its_own_workspace() {
    let mut cluster = Cluster::new(Project::new());
    let server = cluster.server();
    let api = &server.api;
    let mut first = cluster.worker("");
    let command = "test -e node_modules/kept || { mkdir node_modules; touch node_modules/kept; sleep 999; }";
    let run = api.fire(&api.create(json!({"command": command})));
    cluster.project.until_exists(&first.path(&run, "agent/work/node_modules/kept"));
    let _idle = cluster.worker("");
    cluster.start_again(&mut first);
    assert_eq!(api.until_status(&run, "finished")["worker"], first.name);
}
