//! `rondo backup` and `rondo restore`.

use std::{fs, os::unix::fs::MetadataExt};

use serde_json::json;

use crate::support::{Project, Sleeper, pick, server::Server};

#[test]
fn a_backup_of_a_busy_server_comes_back_whole() {
    let server = Server::on(None, Project::new(), &[]);
    let sleeper = Sleeper::new();
    server.ok("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"}));
    let command = "echo line >> notes; cat notes; echo ${#TOKEN}";
    let carrying = server
        .create(json!({"command": command, "secrets": "TOKEN", "carry": true, "repos": server.project.path("repo")}));
    let first = server.fire(&carrying);
    let before = (server.until_status(&first, "finished"), server.get(&format!("{first}/artifacts/changes.patch")));
    let busy = server.create(json!({"command": format!("{}; wait", sleeper.detach())}));
    let [live, queued] = [(); 2].map(|()| server.fire(&busy));
    sleeper.wait_until_alive();

    let mut server = server;
    let archive = "../saved.tar.gz";
    server.rondo(&["backup", archive]);
    assert_eq!(server.project.path("saved.tar.gz").metadata().unwrap().mode() & 0o077, 0);
    server.project.rondo(&["backup", archive]).refused(&["exists"]);
    server.project.rondo(&["restore", archive]).refused(&["is not empty"]);
    server.kill();
    fs::rename(server.project.path("data"), server.project.path("lost")).unwrap();

    let whole = fs::read(server.project.path("saved.tar.gz")).unwrap();
    server.project.write("cut.tar.gz", &whole[..whole.len() - 4]);
    for unfit in ["../cut.tar.gz", "status.txt"] {
        server.project.rondo(&["restore", unfit]).refused(&["cannot be restored"]);
    }
    assert_eq!(server.rondo(&["restore", archive]), json!({"interrupted_runs": 1, "paused_loops": 2}));
    server.restart();
    assert_eq!((server.get(&first), server.get(&format!("{first}/artifacts/changes.patch"))), before);
    assert_eq!(
        [&live, &queued].map(|run| pick(&server.get(run), "status reason")),
        [json!(["finished", "interrupted"]), json!(["queued", null])]
    );
    server.ok(&format!("POST {carrying}/resume"), json!({}));
    assert_eq!(server.until_status(&server.fire(&carrying), "finished")["summary"], "line\nline\n13");
}
