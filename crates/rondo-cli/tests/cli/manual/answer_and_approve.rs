//! `guides/answer-and-approve.md`, on a real Gitea. A command stands in for Claude Code, since the page takes six turns.

use serde_json::{Value, json};

use super::reader::Reader;
use crate::support::{
    Project,
    forge::{Item, Person, TestForge},
    gitea::Repo,
    server::Server,
};

/// An agent that asks until it has the address, and then adds what each message is about to SUPPORT.md.
const AGENT: &str = r#"command: |
  if grep -q help@example.com $RONDO_PROMPT; then
    grep -oE 'help@example.com|two working days|Getting help|phone support|English' $RONDO_PROMPT >> SUPPORT.md
    echo 'Add SUPPORT.md'
  else
    echo '{"status": "needs_input", "summary": "Which address?"}' > $RONDO_OUT/result.json
  fi"#;

/// Waits until the latest run has taken all of its messages and waits for approval, and gives its path.
fn until_waiting(server: &Server) -> String {
    let latest = || {
        let id = server.get("/v1/runs?limit=1")["runs"][0]["id"].take();
        server.get(&format!("/v1/runs/{}", id.as_str().unwrap()))
    };
    let has_taken_all = |run: &Value| run["messages"].as_array().unwrap().iter().all(|it| !it["taken_at"].is_null());
    let run =
        server.patience.wait_until("a result waits", latest, |run| run["status"] == "waiting" && has_taken_all(run));
    format!("/v1/runs/{}", run["id"].as_str().unwrap())
}

#[test]
fn a_result_is_pushed_only_when_approved_and_holds_what_the_messages_asked_for() {
    let repo = Repo::new();
    let project = Project::new();
    project.git(&["remote", "add", "origin", &repo.url]);
    let server = repo.serve_from(project, json!({"poll": "1s"}));
    let mut reader = Reader::new("guides/answer-and-approve.md", &server.project).replacing("agent: claude", AGENT);

    let printed = reader.follow("Write a loop that waits for you");
    assert!(printed.contains("== needs_input"), "{printed}");
    server.until_notice("Which address?");
    let printed = reader.follow("Answer a question");
    assert!(printed.contains("support needs an answer") && printed.contains("started"), "{printed}");
    let printed = reader.follow("Steer the agent");
    assert!(printed.contains("joined"), "{printed}");

    until_waiting(&server);
    let printed = reader.follow("Review the result");
    assert!(printed.contains("+help@example.com") && printed.contains("+two working days"), "{printed}");
    reader.follow("Send it back");
    until_waiting(&server);
    assert_eq!(repo.list("/branches").len(), 1);

    reader.follow("Approve it");
    let pull = repo.pulls().remove(0);
    let delivered = || repo.git_on(&pull.branch, &["show", "FETCH_HEAD:SUPPORT.md"]);
    assert!(delivered().contains("Getting help"));

    reader.follow("Ask for more");
    until_waiting(&server);
    let printed = reader.follow("Reject it");
    assert!(printed.contains("rejected the result") && !delivered().contains("phone support"), "{printed}");

    // This is what "Use the forge" describes.
    repo.comment(Person::Owner, Item::Pull(pull.number), "@bot Say that we answer in English.");
    let run = until_waiting(&server);
    repo.comment(Person::Owner, Item::Pull(pull.number), "/rondo approve");
    assert_eq!(server.until_status(&run, "finished")["outcome"], "verified");
    assert!(delivered().contains("English") && repo.pulls().len() == 1);
    reader.finish();
}
