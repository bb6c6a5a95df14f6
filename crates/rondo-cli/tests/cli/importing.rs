//! `rondo check tessl.json`, `rondo import`, `rondo export` and `rondo init --template`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, github::GitHub, pick};

fn manifest() -> Value {
    json!({
        "name": "acme/app", "mode": "vendored", "dependencies": {}, "environment": "ci",
        "actions": {"Fix": {"skill": "acme/tools#fix", "agent": "claude-code", "baseBranch": "next", "concurrency": {"keys": ["fix-{{ inputs.n }}"]}}},
        "triggers": {
            "Fix": {"on": ["github:push"], "quiet": true, "action": {"skill": "file:skills/push"}},
            "asked": {"on": ["github:issue_comment.created"], "action": {"use": "Fix", "model": null, "inputs": {"n": "{{ event.issue.number }}"}},
                      "when": {"isPullRequest": "true", "event.sender.id": {"not": {"equals": "{{ github.tesslApp.userId }}"}}}},
        },
        "schedules": {"weekly": {"schedule": "weekly on Mon at 09:30", "timezone": "Europe/Berlin", "skill": "docs-audit", "environment": "docs"}},
    })
}

fn check(project: &Project, file: impl AsRef<[u8]>) -> Value {
    project.write("repo/tessl.json", file);
    project.rondo(&["check", "tessl.json", "--json", "--from", "2027-01-01T00:00:00Z"]).run
}

#[test]
fn a_tessl_json_is_checked_offline_however_it_was_saved() {
    let project = Project::new();
    let clean = format!("{:#}", manifest());
    let checked = check(&project, &clean);
    assert_eq!(
        pick(&checked, "loops.0.name loops.1.name loops.2.next.0"),
        json!(["Fix", "Fix-trigger", "2027-01-04T08:30:00Z"]),
        "{checked}"
    );
    let warnings = checked["loops"][0]["warnings"].to_string();
    assert!(
        ["environment `ci`", "acme/tools#fix", "github.tesslApp", "its forge"].iter().all(|it| warnings.contains(it)),
        "{warnings}"
    );

    assert!(checked["loops"][1]["warnings"].to_string().contains("no folder skills/push here"), "{checked}");
    let from_windows = format!("\u{feff}\r\n{}\r\n\r\n", clean.replace('\n', "\r\n").replace("  ", "\t"));
    let in_utf16: Vec<u8> = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([check(&project, from_windows), check(&project, in_utf16)], [checked.clone(), checked]);
}

#[test]
fn each_fault_of_a_tessl_json_is_named_with_its_field_and_line() {
    let project = Project::new();
    let clean = format!("{:#}", manifest());
    for (old, new, key) in [
        (r#""use": "Fix""#, r#""use": "Fixx""#, "triggers.asked.action"),
        (r#""baseBranch": "next""#, r#""baseBranch": "a..b""#, "actions.Fix.baseBranch"),
        ("Europe/Berlin", "Europe/Bonn", "schedules.weekly.timezone"),
        ("Mon at 09:30", "Mon", "schedules.weekly.schedule"),
        (r#""isPullRequest""#, r#""isPull""#, "triggers.asked.when.isPull"),
        (r#""schedules""#, r#""Schedules""#, "Schedules"),
        (r#""mode": "vendored""#, r#""name": "twice""#, "name"),
    ] {
        let problem = &check(&project, clean.replace(old, new))["problems"][0];
        let line = clean.lines().position(|line| line.contains(old)).unwrap() as u64 + 1;
        assert!(problem["key"] == key && line - problem["line"].as_u64().unwrap() <= 1, "{line}: {problem}");
    }
}

#[test]
fn a_tessl_json_becomes_loop_files_and_overwrites_none() {
    let project = Project::new();
    let before = check(&project, manifest().to_string());
    let imported = project.rondo(&["import", "tessl.json", "--json"]).run;
    for (one, checked) in imported["loops"].as_array().unwrap().iter().zip(before["loops"].as_array().unwrap()) {
        let after =
            project.rondo(&["check", one["file"].as_str().unwrap(), "--json", "--from", "2027-01-01T00:00:00Z"]).run;
        assert_eq!(pick(&after["loops"][0], "name next worst_case"), pick(checked, "name next worst_case"));
    }
    assert!(imported["loops"][2]["notes"][0].as_str().unwrap().contains("environment `docs`"));
    project.rondo(&["import", "tessl.json"]).refused(&[".rondo/Fix.md already exists"]);
    project.rondo(&["import", "status.txt"]).refused(&["status.txt:1", "not valid JSON"]);
}

#[test]
fn either_vendors_reply_becomes_a_file_that_says_what_needs_a_hand() {
    let github = GitHub::start();
    let server = github.serve(Project::new(), json!({"poll": "off"}));
    let environment = server.ok("POST /api/projects/1/sandbox_environments/", json!({"name": "Staging"}));
    let on_issues = json!({"github_integration_id": 1, "repository": "acme/app", "events": ["issues.opened"]});
    let created = server.ok(
        "POST /api/projects/1/loops/",
        json!({"name": "Nightly audit", "instructions": "Audit.", "runtime_adapter": "codex", "enabled": false,
               "repositories": [{"github_integration_id": 1, "full_name": "acme/app"}], "behaviors": {"create_prs": true},
               "sandbox_environment": environment["id"],
               "triggers": [{"type": "schedule", "config": {"cron_expression": "0 3 * * *"}}, {"type": "github", "config": on_issues}]}),
    );
    let id = created["id"].as_str().unwrap();
    for (reply, note) in [
        (created.clone(), "sandbox environment"),
        (server.get(&format!("/experimental/loops/{id}")), "environment `Staging-"),
    ] {
        server.project.write("repo/reply.json", format!("\u{feff}{reply:#}").replace('\n', "\r\n"));
        let imported = &server.rondo(&["import", "reply.json"])["loops"][0];
        assert!([note, "it was paused"].iter().all(|it| imported["notes"].to_string().contains(it)), "{imported}");
        let file = fs::read_to_string(server.project.path("repo").join(imported["file"].as_str().unwrap())).unwrap();
        assert!(
            ["agent: codex", "0 3 * * *", "github:issues.*", "/acme/app", "as: pull_request", "---\nAudit.\n"]
                .iter()
                .all(|it| file.contains(it)),
            "{file}"
        );
        assert_eq!(server.rondo(&["check", imported["file"].as_str().unwrap()])["loops"][0]["next"], json!([]));
    }

    server.project.rondo(&["export", id, "--out", "exported.md"]);
    assert_eq!(pick(&server.rondo(&["apply", "exported.md"]), "id revision"), json!([id, 1]));
}

#[test]
fn every_template_gives_a_valid_loop_with_the_projects_checks() {
    let project = Project::with_files(&[("Cargo.toml", "[package]\nname = \"app\"\n")]);
    for name in
        ["implement", "shepherd", "conformance", "dependency-updates", "flaky-tests", "issue-triage", "changelog"]
    {
        assert_eq!(project.rondo(&["init", "--template", name]).exit, 0);
        assert_eq!(project.rondo(&["check", &format!(".rondo/{name}.md"), "--json"]).run["loops"][0]["name"], name);
    }
    assert!(fs::read_to_string(project.path("repo/.rondo/implement.md")).unwrap().contains("cargo test"));
    project.rondo(&["init", "--template", "implment"]).refused(&["implement"]);
}
