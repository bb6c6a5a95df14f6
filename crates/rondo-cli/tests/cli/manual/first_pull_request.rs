//! The page that leads from a first loop to a merged pull request.

use super::reader::Reader;
use crate::support::{FIX, FIXED, Project, forge::TestForge, gitea::Repo, script};

#[test]
fn a_reader_connects_a_forge_and_gets_a_pull_request_merged() {
    let makefile = format!("test:\n\t{FIXED}\n");
    let files = [("status.txt", "broken\n"), ("Makefile", makefile.as_str())];
    let repo = Repo::new();
    repo.commit("main", &files);
    let model = script::running(FIX);
    let project = Project::with_files(&files).model(&model).with_agent_cache();
    project.git(&["remote", "add", "origin", &repo.url]);
    // The page before this one has left `.rondo/task.md`, whose loop is named after the checkout's folder.
    assert_eq!(project.rondo(&["init", "--agent", "claude"]).exit, 0);

    let connection = repo.connection();
    let site = connection["url"].as_str().unwrap();
    let mut reader = Reader::new("first-steps/first-pull-request.md", &project)
        .replacing("https://git.example.com", site)
        .replacing("acme/shop", repo.url.strip_prefix(&format!("{site}/")).unwrap())
        .replacing("shop-task", "repo-task")
        .replacing("poll: 10s", "poll: 1s")
        .env("FORGE_TOKEN", &repo.gitea.bot.key);

    reader.follow("Start the server");
    let saved = reader.follow("Connect your forge");
    assert!(saved.contains("note: it works"), "{saved}");
    reader.follow("Apply the loop");
    let transcript = reader.follow("Fire the loop");
    assert!(transcript.contains("== verified (checks_passed)"), "{transcript}");
    assert!(transcript.contains(&format!("delivered to {}/pulls/1", repo.url)), "{transcript}");

    repo.merge(1);
    reader.follow_until("See the cost", "Cost per merged change: $");
    assert_eq!(repo.file("main", "status.txt"), "fixed\n");

    reader.follow("Stop the loop");
    assert_eq!(reader.api().get("/v1/loops")["loops"][0]["status"], "stopped");
    reader.finish();
}
