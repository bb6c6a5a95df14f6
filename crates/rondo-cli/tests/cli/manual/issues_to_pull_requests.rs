//! The guide to turning labelled issues into pull requests.

use serde_json::json;

use super::reader::Reader;
use crate::support::{
    Project,
    forge::{Job, Person, TestForge},
    gitea::Repo,
    script,
};

const FILES: [(&str, &str); 2] = [("status.txt", "broken\n"), ("Makefile", "test:\n\ttest -s status.txt\n")];

#[test]
fn a_labelled_issue_becomes_a_pull_request_that_is_fixed_when_ci_fails() {
    let repo = Repo::new();
    repo.commit("main", &FILES);
    let model = script::running("echo more >> status.txt");
    let project = Project::with_files(&FILES).model(&model).with_agent_cache();
    project.git(&["remote", "add", "origin", &repo.url]);
    let server = repo.serve_from(project, json!({"poll": "1s"}));
    let mut reader = Reader::new("guides/issues-to-pull-requests.md", &server.project);

    reader.follow("Write the loop");
    reader.follow("Apply the loop");
    repo.by_owner("POST /labels", json!({"name": "implement", "color": "#ff0000"}));
    let issue = repo.open_issue(Person::Outsider, "The status is too short");
    repo.set_label(issue, "implement", true);
    reader.follow_until("Watch the run", &format!("delivered to {}/pulls/2", repo.url));
    let pull = repo.pulls().remove(0);
    assert!(pull.body.starts_with("Closes #1.") && pull.body.contains("**Verified.**"), "{}", pull.body);

    repo.report_job(&pull.head, "lint", Job::Failed);
    let loop_path = format!("/v1/loops/{}", server.get("/v1/loops")["loops"][0]["id"].as_str().unwrap());
    let round = server.until_runs(&loop_path, 2).remove(1);
    assert_eq!(round["outcome"], "verified", "{round}");
    assert!(model.count(|request| request.body.to_string().contains("line 3 is too long")) > 0);
    assert_eq!(repo.file(&pull.branch, "status.txt"), "broken\nmore\nmore\n");

    let listed = reader.follow("Follow up on CI and reviews");
    let row = listed.lines().find(|line| line.contains("/pulls/2")).unwrap();
    assert_eq!(row.split_whitespace().take(2).collect::<Vec<_>>(), ["open", "1"]);
    reader.finish();
}
