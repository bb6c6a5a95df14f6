//! `rondo migrate`.

use std::fs;

use serde_json::json;

use crate::support::{
    FIXED, Project, Sleeper, cluster::Cluster, patience, pick, server::Server, services::Installation,
};

#[test]
fn an_installation_moves_whole_with_a_run_under_way() {
    let mut old = Server::on(None, Project::new(), &[]);
    let sleeper = Sleeper::with_patience(patience::FAILOVER);
    let installation = Installation::new();
    old.project.write("style/SKILL.md", "---\nname: style\ndescription: How to write.\n---\nBe brief.\n");
    old.project.write("notes.txt", "an object");
    old.rondo(&["skills", "upload", "../style"]);
    let object = old.rondo(&["objects", "upload", "../notes.txt"])["id"].take();
    old.ok("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"}));
    let repos = json!([old.project.path("repo")]);
    let command = "echo round >> rounds; wc -l < rounds; tail -n1 $RONDO_SKILLS/style/SKILL.md; echo ${#TOKEN}";
    let carrying =
        old.create(json!({"repos": repos, "carry": true, "skills": "style", "secrets": "TOKEN", "command": command}));
    let done = old.fire(&carrying);
    old.until_status(&done, "finished");
    let command =
        format!("[ -e half ] && echo fixed > status.txt && exit; touch half; echo halfway; {}; wait", sleeper.detach());
    let slow = old.create(json!({"repos": repos, "command": command, "checks": FIXED}));
    let live = old.fire(&slow);
    let queued = old.fire(&slow);
    sleeper.wait_until_alive();
    old.patience.wait_for_words("halfway", || old.project.rondo(&["logs", "loop-1"]).stdout);

    let paths = [
        &carrying,
        &done,
        &format!("{done}/artifacts/changes.patch"),
        &format!("{carrying}/fires"),
        "/v1/audit",
        "/v1/keys",
        "/v1/skills",
    ];
    let before = paths.map(|path| old.get(path));
    old.project.rondo(&["migrate", "--database", &installation.database]).refused(&["another server is using"]);
    old.kill();
    let mut cluster = Cluster::on(installation, old.project);
    let moved = cluster.project.rondo(&["migrate", "--json"]);
    assert_eq!(pick(&moved.run, "blobs unfinished_runs"), json!([8, 1]), "{}", moved.stderr);
    cluster.project.rondo(&["migrate"]).refused(&["has moved to PostgreSQL"]);

    // Nothing may come from the old machine's disk.
    for folder in
        ["artifacts", "objects", "skills", "packed-skills", "carried", "checkpoints", "mirrors", "runs", "database"]
    {
        fs::remove_dir_all(cluster.project.path("data").join(folder)).unwrap();
    }
    let server = cluster.server();
    let api = &server.api;
    assert_eq!(paths.map(|path| api.get(path)), before);
    assert_eq!(cluster.project.rondo(&["objects", "download", object.as_str().unwrap()]).stdout, "an object");
    let _worker = cluster.worker("");
    let finished = api.until_status(&live, "finished");
    assert!(finished["outcome"] == "verified" && api.transcript(&finished).contains("halfway"), "{finished}");
    api.until_status(&queued, "running");
    assert_eq!(api.until_status(&api.fire(&carrying), "finished")["summary"], "2\nBe brief.\n13");
}

#[test]
fn a_used_database_or_a_missing_installation_is_refused_and_the_old_server_stays_off() {
    let installation = Installation::new();
    let migrate = ["migrate", "--database", &installation.database];
    Project::new().rondo(&migrate).refused(&["there is no installation in"]);
    let [mut first, mut second] = [(); 2].map(|()| Server::on(None, Project::new(), &[]));
    [&mut first, &mut second].into_iter().for_each(Server::kill);
    assert!(first.project.rondo(&migrate).stdout.contains("It writes join.json there"));
    first.project.rondo(&["serve", "--listen", "127.0.0.1:0"]).refused(&["has moved to PostgreSQL", "to go back"]);
    second.project.rondo(&migrate).refused(&["has used that database already", "fix: give an empty one"]);
    second.restart();
    second.project.write_loop(json!({"command": "true", "runs_on": "gpu"}));
    second.project.rondo(&["apply", ".rondo/task.md"]).refused(&["this server has no workers"]);
}
