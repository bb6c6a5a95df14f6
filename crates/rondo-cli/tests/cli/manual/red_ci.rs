//! The guide to fixing CI that fails on the default branch.

use serde_json::json;

use super::reader::Reader;
use crate::support::{
    FIX, FIXED, Project,
    forge::{Job, TestForge},
    gitea::Repo,
    script,
};

#[test]
fn a_green_branch_costs_nothing_and_a_failure_on_it_gets_a_fix() {
    let repo = Repo::new();
    repo.commit("main", &[("status.txt", "fixed\n"), ("Makefile", &format!("test:\n\t{FIXED}\n"))]);
    let model = script::running(FIX);
    let project = Project::new().model(&model).with_agent_cache();
    project.git(&["remote", "add", "origin", &repo.url]);
    let server = repo.serve_from(project, json!({"poll": "1s"}));
    let mut reader = Reader::new("guides/red-ci.md", &server.project).replacing("debounce: 1m", "debounce: 1s");

    reader.follow("Write the loop");
    let while_green = reader.follow("Apply the loop and try it");
    assert!(while_green.contains("== nothing_to_do (only_if)"), "{while_green}");
    assert!(model.calls().is_empty());

    let commit = repo.commit("main", &[("status.txt", "broken\n")]);
    repo.report_job(&commit, "ci/unit-tests", Job::Failed);
    let while_red = reader.follow_until("When CI fails", &format!("delivered to {}/pulls/1", repo.url));
    assert!(while_red.contains("== verified (checks_passed)"), "{while_red}");
    assert!(model.count(|request| request.body.to_string().contains("ci/unit-tests")) > 0);
    assert_eq!(repo.file(&repo.pulls()[0].branch, "status.txt"), "fixed\n");
    reader.finish();
}
