//! The guide to updating dependencies every night.

use serde_json::json;

use super::reader::Reader;
use crate::support::{Project, forge::TestForge, gitea::Repo, script};

const FILES: [(&str, &str); 2] =
    [("versions.txt", "semver 7.5.4\n"), ("Makefile", "test:\n\tgrep -q semver versions.txt\n")];

#[test]
fn the_nightly_loop_is_scheduled_and_offers_an_update_as_a_pull_request() {
    let repo = Repo::new();
    repo.commit("main", &FILES);
    let model = script::running("echo semver 7.6.3 > versions.txt");
    let project = Project::with_files(&FILES).model(&model).with_agent_cache();
    project.git(&["remote", "add", "origin", &repo.url]);
    let server = repo.serve_from(project, json!({}));
    let mut reader = Reader::new("guides/dependency-updates.md", &server.project);

    reader.follow("Write the loop");
    let checked = reader.follow("Choose the schedule");
    assert!(checked.contains("04:00:00 UTC") && checked.contains("$9.00 a day"), "{checked}");
    let transcript = reader.follow("Apply the loop and try it");
    assert!(transcript.contains("== verified (checks_passed)"), "{transcript}");

    let listed = reader.follow("Review in the morning");
    assert!(listed.contains(&format!("{}/pulls/1", repo.url)) && listed.contains("1 open"), "{listed}");
    assert_eq!(repo.file(&repo.pulls()[0].branch, "versions.txt"), "semver 7.6.3\n");
    reader.finish();
}
