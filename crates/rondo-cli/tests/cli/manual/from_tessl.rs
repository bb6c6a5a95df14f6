//! `docs/guides/from-tessl.md`.

use std::fs;

use serde_json::json;

use super::reader::Reader;
use crate::support::{FIX, Project, forge::TestForge, gitea::Repo, script};

const SKILL: (&str, &str) =
    ("skills/docs-audit/SKILL.md", "---\nname: docs-audit\ndescription: Finds stale docs.\n---\nFix them.\n");

#[test]
fn a_tessl_json_leads_to_a_pull_request() {
    let model = script::running(FIX);
    let repo = Repo::new();
    let server = repo.serve_from(Project::with_files(&[SKILL]).model(&model).with_agent_cache(), json!({}));
    let mut reader = Reader::new("guides/from-tessl.md", &server.project)
        .replacing("http://127.0.0.1:7447", &server.url)
        .replacing("https://git.example.com/acme/shop", &repo.url)
        .env("RONDO_KEY", &server.key);

    reader.follow("");
    let checked = reader.follow("Check your file");
    assert!(checked.contains("docs-audit is valid") && checked.contains("it needs the environment `ci`"), "{checked}");
    let manifest = fs::read_to_string(server.project.path("repo/tessl.json")).unwrap();
    repo.commit("main", &[("tessl.json", &manifest), SKILL]);

    reader.follow("Supply what the notes name");
    let ran = reader.follow("Sync the repository and run a loop");
    assert!(ran.contains("1 open, 0 merged, 0 closed"), "{ran}");
    assert_eq!(repo.file(&repo.pulls()[0].branch, "status.txt"), "fixed\n");
    let listed = reader.follow("Point your scripts at Rondo");
    assert!(listed.contains(r#"{"key":"docs-audit","status":"active","runCount":1}"#), "{listed}");
    reader.finish();
}
