//! `guides/plan-then-build.md`. A command is the agent of the reader's own loop, and the real Claude Code is that of the
//! ready-made one.

use serde_json::json;

use super::reader::Reader;
use crate::support::{
    Project,
    forge::{Person, TestForge},
    gitea::Repo,
    script,
};

const MAKEFILE: (&str, &str) = ("Makefile", "test:\n\tgrep -qx fixed status.txt\n");
/// An agent that gives its prompt as its plan, and builds once it has the approver's text.
const AGENT: &str = "command: if grep -q 'Keep the change small' $RONDO_PROMPT; then echo fixed > status.txt; \
                     else cp $RONDO_PROMPT $RONDO_OUT/plan.md; fi";
const PLAN_OR_BUILD: &str =
    "if [ -e $RONDO_OUT/plan.md ]; then echo fixed > status.txt; else echo Plan > $RONDO_OUT/plan.md; fi";

#[test]
fn a_plan_is_built_only_after_its_approval_in_the_terminal_and_on_an_issue() {
    let model = script::running(PLAN_OR_BUILD);
    let repo = Repo::new();
    repo.commit("main", &[MAKEFILE]);
    let project = Project::with_files(&[("status.txt", "broken\n"), MAKEFILE]).model(&model).with_agent_cache();
    project.git(&["remote", "add", "origin", &repo.url]);
    let server = repo.serve_from(project, json!({"poll": "1s"}));
    let mut reader = Reader::new("guides/plan-then-build.md", &server.project).replacing("agent: claude", AGENT);

    reader.follow("Write the loop");
    let printed = reader.follow("Get a plan");
    assert!(printed.contains("agree: waiting") && printed.contains("plan.md:"), "{printed}");
    let printed = reader.follow("Correct the plan");
    assert!(printed.contains("agree: waiting"), "{printed}");
    let printed = reader.follow("Approve the plan");
    assert!(printed.contains("verified: 1 check passed") && printed.contains("more than 100 percent"), "{printed}");
    assert_eq!(server.project.git(&["diff", "--name-only", "main", "discount", "--"]), "status.txt\n");

    reader.follow("Start from an issue");
    repo.by_owner("POST /labels", json!({"name": "plan", "color": "#ff0000"}));
    let issue = repo.open_issue(Person::Owner, "Let a cart have a discount");
    repo.set_label(issue, "plan", true);
    server.patience.wait_for_words("The run waits for approval", || repo.comments(issue).concat());
    assert!(repo.pulls().is_empty());

    repo.comment(Person::Owner, issue, "/rondo approve");
    reader.follow_until("Approve on the issue", "1 open");
    assert_eq!(repo.file(&repo.pulls()[0].branch, "status.txt"), "fixed\n");
    reader.finish();
}
