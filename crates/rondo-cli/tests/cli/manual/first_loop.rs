//! `first-steps/first-loop.md`, followed by a reader who has no model key and no git identity.

use super::reader::Reader;
use crate::support::Project;

#[test]
fn a_loop_goes_from_a_file_to_a_confirmed_stop_with_no_model() {
    let project = Project::new();
    let mut reader = Reader::new("first-steps/first-loop.md", &project);
    reader.follow("Create a repository");
    let printed = reader.follow("Write the loop");
    assert!(printed.contains("tidy is valid") && printed.contains("$10.00 a day"), "{printed}");

    let printed = reader.follow("Run it");
    assert!(printed.contains("verified: 1 check passed") && printed.contains("\n+pears"), "{printed}");
    let list = std::fs::read_to_string(project.path("repo/rondo-tutorial/fruit.txt")).unwrap();
    assert_eq!(list, "pears\napples\ncherries\n");

    let printed = reader.follow("Watch a check fail");
    let promised = ["failed (checks_failed)", "2 attempts", "the check fails on the base too"];
    assert!(promised.iter().all(|words| printed.contains(words)), "{printed}");

    reader.follow("Start a server");
    let printed = reader.follow("Send the loop to the server");
    assert!(printed.contains("tidy  active"), "{printed}");
    let printed = reader.follow("Fire it");
    assert!(printed.contains("== verified (checks_passed)"), "{printed}");
    assert_eq!(reader.api().get("/v1/runs?limit=1")["runs"][0]["source"], "api");
    let printed = reader.follow("Open the web app");
    assert!(printed.contains("/sign-in?link="), "{printed}");

    let printed = reader.follow("Stop the loop").split_whitespace().collect::<Vec<_>>().join(" ");
    let promised = ["confirmed true", "triggers_fenced 1", "processes_left 0", "verdict refused"];
    assert!(promised.iter().all(|words| printed.contains(words)), "{printed}");
    reader.finish();
}
