//! Loops as code, on a real Gitea.

use serde_json::{Value, json};

use super::tessl::attributes;
use crate::support::{
    gitea::{Repo, SECRET},
    pick,
    server::Server,
};

fn file(line: &str) -> String {
    format!("---\ncommand: {line}\n---\n")
}

#[track_caller]
fn until_synced(server: &Server, commit: &str) -> Value {
    server.patience.wait_until(
        &format!("{commit} is synced"),
        || server.get("/v1/repository"),
        |synced| synced["commit"] == commit,
    )
}

fn named(server: &Server, name: &str) -> Value {
    server.get(&format!("/v1/loops?name={name}"))["loops"][0].clone()
}

#[test]
fn each_push_syncs_and_a_broken_file_changes_nothing() {
    let repo = Repo::new();
    let server = repo.serve(json!({"secret": SECRET, "poll": "off"}));
    let manifest =
        json!({"triggers": {"filed": {"on": ["github:issues.opened"], "action": {"skill": "file:skills/triage"}}}})
            .to_string();
    let first = repo.commit(
        "main",
        &[(".rondo/one.md", &file("cat status.txt")), (".rondo/README.md", "Our loops"), ("tessl.json", &manifest)],
    );
    assert_eq!(pick(&server.rondo(&["sync", &repo.url]), "commit branch problems"), json!([first, "main", []]));
    let one = format!("/v1/loops/{}", named(&server, "one")["id"].as_str().unwrap());
    assert_eq!(server.until_status(&server.fire(&one), "finished")["summary"], "broken");
    assert_eq!(attributes(&server, &named(&server, "filed")["id"])["action"]["resolvedSkill"]["skillBranch"], "main");

    let orders = [format!("PATCH {one}"), format!("POST {one}/archive"), format!("POST {one}/pause")];
    assert_eq!(
        orders.map(|line| server
            .call(&server.key, &line, if line.starts_with("PATCH") { json!({"label": "x"}) } else { json!({}) })
            .0),
        [409, 409, 200]
    );

    repo.commit("other", &[(".rondo/unmerged.md", &file("true"))]);
    let second =
        repo.commit("main", &[(".rondo/one.md", &file("echo two")), ("tessl.json", "{\n  \"triggers\": {,\n}")]);
    assert_eq!(
        pick(&until_synced(&server, &second), "problems.0.file problems.0.line problems.1"),
        json!(["tessl.json", 2, null])
    );
    assert_eq!(
        pick(&server.get(&one), "command status declared.commit revision"),
        json!(["echo two", "paused", second, 2])
    );
    assert_eq!(
        (pick(&named(&server, "filed"), "status declared.commit"), named(&server, "unmerged")),
        (json!(["active", first]), Value::Null)
    );
    server.until_notice("tessl.json is broken");
    let broken = server.project.rondo(&["sync"]);
    assert!(broken.exit == 1 && broken.stderr.contains("tessl.json:2"), "{}", broken.stderr);

    let filed = named(&server, "filed")["id"].take();
    until_synced(&server, &repo.commit("main", &[("tessl.json", "{}")]));
    assert!(attributes(&server, &filed)["archivedAt"].is_string());
    until_synced(&server, &repo.commit("main", &[("tessl.json", &manifest)]));
    assert_eq!(pick(&named(&server, "filed"), "id status"), json!([filed, "active"]));

    server.rondo(&["sync", "--off"]);
    server.ok(&format!("PATCH {one}"), json!({"label": "x"}));
    assert_eq!(server.rondo(&["sync", &repo.url])["problems"], json!([]));
    assert_eq!(pick(&server.get(&one), "label declared.file"), json!([null, ".rondo/one.md"]));
    repo.commit("main", &[(".rondo/new.md", &file("["))]);
    server.until_notice(".rondo/new.md is broken");
}

#[test]
fn a_loop_that_is_moved_keeps_its_id_and_history() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s"}));
    let loop_path = server.create(
        json!({"command": "ls | wc -l", "instructions": "Count.\n\n---\nNo more.", "triggers": {"cron": "0 0 1 1 *"}}),
    );
    let id = server.get(&loop_path)["id"].take();
    let run = server.until_status(&server.fire(&loop_path), "finished");
    server.project.rondo(&["move", "loop-0"]).refused(&["rondo sync REPO"]);
    server.rondo(&["sync", &repo.url]);

    let move_it = || {
        server.ok(&format!("POST /experimental/schedules/{}/move-to-repo", id.as_str().unwrap()), json!({}))["data"]["attributes"]["pullRequestUrl"].take()
    };
    assert_eq!([move_it(), move_it()], [0, 0].map(|_| repo.list("/pulls")[0]["html_url"].take()));
    assert_eq!(attributes(&server, &id)["pendingMove"], json!({"pullRequestUrl": move_it()}));
    repo.by_owner("PATCH /pulls/1", json!({"state": "closed"}));
    server.patience.wait_until(
        "the move is forgotten",
        || server.get(&loop_path)["pending_move"].take(),
        Value::is_null,
    );

    server.ok(&format!("PATCH {loop_path}"), json!({"label": "Counter"}));
    let before = server.project.rondo(&["export", "loop-0"]).stdout;
    assert_eq!(server.rondo(&["move", "loop-0"])["pending_move"]["number"], 2);
    repo.merge(2);
    let moved = server.patience.wait_until(
        "the merge is synced",
        || attributes(&server, &id),
        |shown| shown["source"]["kind"] == "repo",
    );
    assert_eq!(pick(&moved, "pendingMove label runCount project.repoUrl"), json!([null, "Counter", 1, ""]));
    assert_eq!((repo.file("main", ".rondo/loop-0.md"), server.finished_runs(&loop_path)), (json!(before), vec![run]));
    assert_eq!(server.get("/v1/loops")["loops"].as_array().unwrap().len(), 1);
}

#[test]
fn a_repository_that_is_not_allowed_or_cannot_be_read_is_refused() {
    let server = Server::new();
    for repo in ["/etc", &server.url] {
        assert_eq!(server.call(&server.key, "PUT /v1/repository", json!({"repo": repo})).1["field"], "repo");
    }
    server.project.rondo(&["sync"]).refused(&["rondo sync REPO"]);
}

#[test]
fn a_second_repository_is_refused_while_it_would_remove_the_loops_of_the_first() {
    let [shop, billing] = ["shop", "billing"].map(|name| {
        let repo = Repo::new();
        repo.commit("main", &[(&format!(".rondo/{name}-nightly.md"), &file("true"))]);
        repo
    });
    let server = shop.serve(json!({"poll": "off", "secret": SECRET}));
    server.rondo(&["sync", &shop.url]);
    server.project.rondo(&["sync", &billing.url]).refused(&["shop-nightly", "--replace"]);
    assert_eq!(named(&server, "shop-nightly")["status"], "active");
    server.rondo(&["sync", &billing.url, "--replace"]);
    assert_eq!(pick(&server.get("/v1/loops"), "loops.0.name loops.1"), json!(["billing-nightly", null]));
}
