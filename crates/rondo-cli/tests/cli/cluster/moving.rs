//! A run, and what it needs, reach a worker that has never seen them.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    FIXED, Project, Sleeper,
    cluster::{Cluster, id, put_holder_first},
    model::Model,
    patience, pick,
    script::scripted,
    services::TEMPORAL,
    staged::{passes, staged},
};

const QUICK: &str = "--lease 5s --checkpoint 1s";

#[test]
fn a_run_goes_on_elsewhere_from_any_step_with_its_work_and_its_log() {
    let mut cluster = Cluster::new(Project::new());
    let server = cluster.server();
    let other = cluster.server();
    let api = &server.api;
    let mut workers = [(); 2].map(|()| cluster.worker(QUICK));
    for step in ["setup", "command", "checks"] {
        let sleeper = Sleeper::with_patience(patience::FAILOVER);
        let wait = format!("{}; until [ -e go ]; do sleep 0.05; done; rm go", sleeper.detach());
        let line = |name: &str, line: &str| if name == step { format!("{line}; {wait}") } else { line.to_owned() };
        let run = api.fire(&api.create(json!({
            "repos": [cluster.project.path("repo")],
            "setup": line("setup", "echo built > tool"),
            "command": line("command", "echo fixed > status.txt; echo pass | tee -a passes >> $RONDO_OUT/log"),
            "checks": [line("checks", FIXED), "test -e tool"],
        })));
        sleeper.wait_until_alive();
        put_holder_first(api, &run, &mut workers);
        let live = || other.api.get(&format!("/experimental/launch-runs/{}/logs", id(&run))).to_string();
        api.patience.wait_for_words("built > tool", live);
        if step == "command" {
            cluster.until_checkpoint(&run);
        }
        workers[0].process.kill();
        api.patience.wait_until("the run has moved", || api.get(&run), |run| run["worker"] == workers[1].name);
        sleeper.wait_until_alive();
        fs::write(workers[1].path(&run, if step == "checks" { "check/work/go" } else { "agent/work/go" }), "").unwrap();

        let finished = api.until_status(&run, "finished");
        assert_eq!(
            pick(&finished, "outcome attempts changes.files_changed"),
            json!(["verified", 1, 2]),
            "{step}: {finished}"
        );
        let artifact = |name: &str| other.api.get(&format!("{run}/artifacts/{name}")).as_str().unwrap().to_owned();
        let passes = if step == "command" { 2 } else { 1 };
        assert_eq!(
            [artifact("changes.patch"), artifact("log")].map(|text| text.matches("pass\n").count()),
            [passes; 2],
            "{step}"
        );
        assert_eq!(artifact("transcript.log").matches("Checking out").count(), 2, "{step}");
        cluster.start_again(&mut workers[0]);
        let leftovers = || (workers[0].path(&run, "").exists(), cluster.installation.blobs("checkpoints"));
        api.patience.wait_until(
            "the old folder and the checkpoints are gone",
            leftovers,
            |(has_folder, checkpoints)| !has_folder && checkpoints.is_empty(),
        );
    }
}

#[test]
fn stages_and_candidates_go_on_elsewhere_and_no_finished_one_is_paid_for_again() {
    let model = Model::using(10);
    let mut cluster = Cluster::new(Project::new().model(&model));
    let server = cluster.server();
    let api = &server.api;
    let mut workers = [(); 2].map(|()| cluster.worker(QUICK));
    for (step, space) in [("second", "candidates/2/agent"), ("choice", "check"), ("format", "agent")] {
        let sleeper = Sleeper::with_patience(patience::FAILOVER);
        let run = api.fire(&api.create(staged(&cluster.project, step, &sleeper)));
        api.until_status(&run, "waiting");
        api.ok(&format!("POST {run}/approve"), json!({}));
        sleeper.wait_until_alive();
        api.patience.wait_until(
            "the first candidate has ended",
            || api.get(&run),
            |run| run["candidates"][0]["status"] == "passed",
        );
        put_holder_first(api, &run, &mut workers);
        if step != "choice" {
            cluster.until_checkpoint(&run);
        }
        workers[0].process.kill();
        api.patience.wait_until("the run has moved", || api.get(&run), |run| run["worker"] == workers[1].name);
        sleeper.wait_until_alive();
        fs::write(workers[1].path(&run, &format!("{space}/work/go")), "").unwrap();

        let finished = api.until_status(&run, "finished");
        let expected = json!(["verified", true, 3 + u64::from(step == "second")]);
        assert_eq!(pick(&finished, "outcome candidates.1.won spend.calls"), expected, "{step}: {finished}");
        assert_eq!(api.get(&format!("{run}/artifacts/passes")), passes(step), "{step}");
        assert!(api.get(&format!("{run}/artifacts/by-candidate/1/changes.patch")).as_str().unwrap().contains("noise"));
        cluster.start_again(&mut workers[0]);
        api.patience.wait_until(
            "the checkpoints are gone",
            || cluster.installation.blobs("checkpoints"),
            Vec::is_empty,
        );
    }
}

#[test]
fn a_pointer_that_leads_nowhere_fails_the_checks_on_another_worker_too() {
    let project = Project::with_files(&[(".gitattributes", "*.bin filter=lfs\n")]);
    let mut cluster = Cluster::new(project);
    let server = cluster.server();
    let mut first = cluster.worker(QUICK);
    let sleeper = Sleeper::new();
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 1", "1".repeat(64));
    let run = server.api.fire(&server.api.create(json!({
        "repos": [cluster.project.path("repo")], "checks": "true", "limits": {"run": {"attempts": 1}},
        "command": format!("echo '{pointer}' > a.bin; {}; until [ -e go ]; do sleep 0.05; done", sleeper.detach()),
    })));
    sleeper.wait_until_alive();
    // The worker can collect the work, but can store nothing that comes of the checks.
    cluster.installation.query(
        r#"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
           CREATE TRIGGER refuse BEFORE UPDATE OF progress ON runs FOR EACH ROW
           WHEN (OLD.progress LIKE '%"step":"check"%') EXECUTE FUNCTION refuse()"#,
    );
    fs::write(first.path(&run, "agent/work/go"), "").unwrap();
    server.api.patience.wait_for_words(r#""step":"check""#, || cluster.installation.query("SELECT progress FROM runs"));
    first.process.kill();
    cluster.installation.query("DROP TRIGGER refuse ON runs");
    let _second = cluster.worker(QUICK);
    let finished = server.api.until_status(&run, "finished");
    assert_eq!(
        (&finished["reason"], &finished["checks"][0]["command"]),
        (&json!("checks_failed"), &json!("git lfs fsck"))
    );
}

#[test]
fn claude_code_goes_on_with_its_conversation_on_another_worker() {
    let model = scripted(100);
    let sleeper = Sleeper::with_patience(patience::INSTALL);
    let mut cluster = Cluster::new(Project::new().model(&model).with_agent_cache());
    let server = cluster.server();
    let mut first = cluster.worker(QUICK);
    let instructions =
        format!("[[sh:echo before-$((6*7))]] [[sh:test -e seen || {{ touch seen; {}; wait; }}]]", sleeper.detach());
    let run = server.api.fire(&server.api.create(json!({"agent": "claude", "instructions": instructions})));
    sleeper.wait_until_alive();
    cluster.until_checkpoint(&run);
    first.process.kill();
    let _second = cluster.worker(QUICK);
    assert_eq!(server.api.until_status(&run, "finished")["outcome"], "unverified");
    assert!(model.calls()[2].body.to_string().contains("before-42"));
}

#[test]
fn a_waiting_run_and_a_finished_one_go_on_with_their_conversation_on_new_workers() {
    let model = scripted(100);
    let mut cluster = Cluster::new(Project::new().model(&model).with_agent_cache());
    let server = cluster.server();
    let api = &server.api;
    let mut worker = cluster.worker(QUICK);
    let mut run = api.fire(&api.create(json!({
        "agent": "claude", "repos": cluster.project.path("repo"), "deliver": {"approve": true},
        "instructions": "[[sh:touch one; echo before-$((6*7))]]",
    })));
    api.until_status(&run, "waiting");
    for (files, name) in [(2, "two"), (3, "three")] {
        worker.process.signal(Signal::TERM);
        worker.process.until_exited();
        worker = cluster.worker(QUICK);
        run = api.say(&run, &format!("[[sh:touch {name}]]"));
        assert_eq!(pick(&api.until_status(&run, "waiting"), "changes.files_changed notes"), json!([files, []]));
        assert!(model.calls().last().unwrap().body.to_string().contains("before-42"));
        api.ok(&format!("POST {run}/approve"), json!({}));
        assert_eq!(api.until_status(&run, "finished")["outcome"], "unverified");
    }
}

#[test]
fn carried_work_skills_objects_and_secrets_reach_each_new_worker_and_never_temporal() {
    let mut cluster = Cluster::new(Project::with_files(&[(".gitattributes", "rounds filter=lfs\n")]));
    let server = cluster.server();
    let api = &server.api;
    let project = &cluster.project;
    project.write("style/SKILL.md", "---\nname: style\ndescription: How to write.\n---\nBe brief.\n");
    project.write("tool.txt", "from an object\n");
    for line in ["skills upload ../style", "agents add own --file ../tool.txt"] {
        let ran = project.rondo(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(ran.exit, 0, "{}", ran.stderr);
    }
    api.ok("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"}));
    let loop_path = api.create(json!({
        "repos": [project.path("repo")], "carry": true, "agent": "own", "skills": "style", "secrets": "TOKEN",
        "instructions": "Count the rounds.", "checks": "true",
        "command": "echo round >> rounds; wc -l < rounds; tail -qn1 $RONDO_SKILLS/style/SKILL.md $RONDO_AGENT/tool.txt; echo $TOKEN",
    }));
    let mut run = String::new();
    for round in 1..=3 {
        let mut worker = cluster.worker("");
        cluster.project.commit(&[("other.txt", &round.to_string())]);
        run = api.fire(&loop_path);
        assert_eq!(
            api.until_status(&run, "finished")["summary"],
            format!("{round}\nBe brief.\nfrom an object\n[secret TOKEN]")
        );
        worker.process.signal(rustix::process::Signal::TERM);
        worker.process.until_exited();
    }
    assert_eq!(cluster.installation.blobs("carried").len(), 1);
    assert!(!cluster.installation.dump().contains("made-up-value"));

    let activity = TEMPORAL.first_activity(id(&run));
    assert!(
        activity["activityType"]["name"] == "rondo.run" && !activity.to_string().contains("payloads"),
        "{activity}"
    );
}
