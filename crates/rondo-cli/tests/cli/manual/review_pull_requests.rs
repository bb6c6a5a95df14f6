//! The guide to having an agent review people's pull requests.

use serde_json::json;

use super::reader::Reader;
use crate::support::{Project, connector::call, forge::TestForge, gitea::Repo, script};

#[test]
fn the_reviewer_sees_the_diff_and_comments_and_nothing_that_it_edits_is_pushed() {
    let repo = Repo::new();
    let comment = call("rondo", "comment", json!({"body": "Look at $(git diff --name-only origin/HEAD...HEAD)"}));
    let model = script::running(&format!("{comment}; echo stray > stray.txt"));
    let project = Project::new().model(&model).with_agent_cache();
    project.git(&["remote", "add", "origin", &repo.url]);
    let server = repo.serve_from(project, json!({"poll": "1s"}));
    let mut reader = Reader::new("guides/review-pull-requests.md", &server.project).replacing("rondo-bot", "bot");

    reader.follow("Write the loop");
    reader.follow("Apply the loop");
    let head = repo.commit("average", &[("price.py", "average = sum(prices) / len(prices)\n")]);
    // What the target has gained since is no part of the pull request's diff.
    repo.commit("main", &[("other.txt", "later\n")]);
    let pull = repo.open_pull("average", "Add the average price");
    reader.follow_until("Open a pull request", "== unverified (no_checks)");

    let comments = repo.comments(pull);
    let first_lines: Vec<&str> = comments.iter().filter_map(|comment| comment.lines().next()).collect();
    assert_eq!(first_lines, ["Look at price.py"]);
    assert_eq!(repo.pulls().into_iter().map(|pull| pull.head).collect::<Vec<_>>(), [head]);
    assert_eq!(repo.list("/branches").len(), 2);
    reader.finish();
}
