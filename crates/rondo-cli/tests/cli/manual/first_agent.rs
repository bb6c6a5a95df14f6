//! `first-steps/first-agent.md`, with the real Claude Code and a scripted model.

use super::reader::Reader;
use crate::support::{FIX, KEY, Project, script};

#[test]
fn an_agents_checked_work_becomes_a_branch_and_leaves_the_checkout_alone() {
    let model = script::running(FIX);
    let files = [("status.txt", "broken\n"), ("Makefile", "test:\n\ttest -s status.txt\n")];
    let project = Project::with_files(&files).model(&model).with_agent_cache();
    // `rondo init` names the loop after the repository's folder.
    let mut reader = Reader::new("first-steps/first-agent.md", &project)
        .replacing("shop-task", "repo-task")
        .env("ANTHROPIC_API_KEY", KEY);

    let printed = reader.follow("Create the loop");
    assert!(printed.contains("A result must pass: make test"), "{printed}");
    let printed = reader.follow("Try it with no model");
    assert!(printed.contains("The loop works on HEAD") && model.calls().is_empty(), "{printed}");
    let printed = reader.follow("Run the agent");
    assert!(printed.contains("verified: 1 check passed in a fresh sandbox"), "{printed}");
    let printed = reader.follow("Read the result");
    assert!(printed.contains("== Check: make test") && printed.contains("\n+fixed"), "{printed}");
    reader.follow("Check out the work");
    reader.finish();

    assert_eq!(project.git(&["show", "first-agent:status.txt"]), "fixed\n");
    assert_eq!(project.git(&["status", "--short", "--branch"]), "## main\n?? .rondo/\n");
}
