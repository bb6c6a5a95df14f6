//! `docs/guides/loops-in-the-repository.md`.

use serde_json::json;

use super::reader::Reader;
use crate::support::{Project, forge::TestForge, gitea::Repo};

/// Makes the project's repository a checkout that its user can push from.
fn check_out(project: &Project, repo: &Repo) {
    let origin = repo.project.git(&["remote", "get-url", "origin"]);
    project.git(&["remote", "add", "origin", origin.trim()]);
    project.git(&["fetch", "-q", "origin"]);
    project.git(&["checkout", "-qB", "main", "--track", "origin/main"]);
    project.git(&["config", "user.name", "Test"]);
    project.git(&["config", "user.email", "test@example.com"]);
}

/// Gives the name of the repository's loop `todos`, with the last part of the repository's address before it.
fn todos_of(repo: &Repo) -> String {
    format!("{}/todos", repo.url.rsplit('/').next().unwrap().to_lowercase())
}

#[test]
fn pushed_files_become_loops_and_a_moved_loop_keeps_its_id() {
    let [shop, billing] = [Repo::new(), Repo::new()];
    billing.commit("main", &[(".rondo/todos.md", "---\ncommand: echo none\n---\n")]);
    let server = shop.serve(json!({}));
    check_out(&server.project, &shop);
    let nightly = server.create(json!({"name": "nightly", "command": "true"}));
    let mut reader = Reader::new("guides/loops-in-the-repository.md", &server.project)
        .replacing("https://git.example.com/acme/shop", &shop.url)
        .replacing("https://git.example.com/acme/billing", &billing.url)
        .replacing("acme/shop/todos", &todos_of(&shop))
        .replacing("billing/todos", &todos_of(&billing));

    reader.follow("Commit a loop file");
    let listed = reader.follow("Sync the repository");
    assert!(listed.contains("todos"), "{listed}");
    let exported = reader.follow("Change the loop with a push");
    assert!(exported.contains(r#"cron: "0 6 * * 1-5""#), "{exported}");

    reader.follow("Move an existing loop");
    shop.merge(shop.pulls()[0].number);
    reader.follow_until("Merge the pull request", ".rondo/nightly.md");
    assert_eq!(server.get(&nightly)["declared"]["file"], ".rondo/nightly.md");

    let repos = reader.follow("Several repositories");
    assert!(repos.contains(&shop.url) && repos.contains(&billing.url), "{repos}");
    reader.follow("Loops that share a name");
    let status = |repo: &Repo| server.get(&format!("/v1/loops?name={}", todos_of(repo)))["loops"][0]["status"].take();
    assert_eq!([status(&shop), status(&billing)], ["paused", "active"]);

    assert!(reader.follow("Import and export").contains("name: nightly"));
    reader.follow("Ready-made loops");
    assert!(server.project.path("repo/.rondo/flaky-tests.md").exists());
    reader.finish();
}
