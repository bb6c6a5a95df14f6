//! What the commands print, and how they refuse bad input.

use std::fs;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{FIXED, Project};

#[test]
fn a_run_ends_with_its_outcome_a_diffstat_and_the_command_that_applies_it() {
    let project = Project::new();
    project.write_loop(json!({"command": "echo fixed > status.txt; echo Fixed it.", "checks": [FIXED]}));
    let ran = project.rondo(&["run", ".rondo/task.md", "--out", "../out"]);

    let mut lines: Vec<&str> = ran.stdout.lines().collect();
    assert!(lines.remove(4).starts_with("  1 attempt · "));
    assert!(lines.pop().unwrap().starts_with("Go on with:  rondo reply "));
    assert!(lines.pop().unwrap().starts_with("As a branch: rondo checkout "));
    assert_snapshot!("run", lines.join("\n").replace(project.path("").to_str().unwrap(), "/"));
    let apply =
        shlex::split(ran.stdout.lines().find_map(|line| line.strip_prefix("Apply with:  git ")).unwrap()).unwrap();
    project.git(&apply.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(fs::read_to_string(project.path("repo/status.txt")).unwrap(), "fixed\n");
}

#[test]
fn the_json_of_a_run_keeps_its_names() {
    let mut run = Project::new().run(json!({"command": "echo fixed | tee status.txt", "checks": [FIXED]})).run;
    for varying in ["id", "loop_id", "base_commit", "limits_enforced_by", "created_at", "started_at", "finished_at"] {
        assert!(run[varying].take().is_string(), "{varying}");
    }
    assert_snapshot!("run_json", serde_json::to_string_pretty(&run).unwrap());
}

#[test]
fn check_gives_the_next_slots_and_the_worst_case() {
    let project = Project::new();
    let triggers = json!([{"cron": "0 6 * * 1-5", "timezone": "Europe/Berlin"}, {"at": "2027-03-28 12:00"}]);
    project.write_loop(
        json!({"agent": "claude", "triggers": triggers, "limits": {"run": {"usd": 2}, "day": {"runs": 3}}}),
    );
    let arguments = ["check", ".rondo/task.md", "--from", "2027-03-25T12:00:00Z", "--json"];
    let checked = &project.rondo(&arguments).run["loops"][0];

    assert_eq!(
        (&checked["name"], &checked["worst_case"]),
        (&json!("task"), &json!({"day_usd": 6.0, "month_usd": 186.0}))
    );
    assert_eq!(checked["by_schedule"], json!({"day_usd": 2.0, "month_usd": 44.0}));
    let next = checked["next"].as_array().unwrap();
    assert_eq!(
        (next.len(), json!(next[..3])),
        (10, json!(["2027-03-26T05:00:00Z", "2027-03-28T12:00:00Z", "2027-03-29T04:00:00Z"]))
    );
    assert_snapshot!("check", project.rondo(&arguments[..4]).stdout);
}

#[test]
fn check_warns_of_a_cron_line_that_fires_more_often_than_it_seems_to() {
    let project = Project::new();
    for (cron, warning) in [("0 8 1-7 * 1", "1#1"), ("0/90 * * * *", "use `every`"), ("0 8 * * 1#1", "")] {
        project.write_loop(json!({"command": "true", "triggers": [{"cron": cron}]}));
        let warnings = project.rondo(&["check", ".rondo/task.md", "--json"]).run["loops"][0]["warnings"].to_string();
        assert!(warnings.contains(warning) && (warnings == "[]") == warning.is_empty(), "{cron}: {warnings}");
    }
}

#[test]
fn check_lists_every_problem() {
    let project = Project::new();
    project.write("repo/bad.md", "---\nagent: gem:aider\nchecks: [true]\nlimit: {}\n---\nGo.");
    let ran = project.rondo(&["check", "bad.md", "--json"]);
    assert_eq!(
        (ran.exit, &ran.run["problems"][1]["line"], &ran.run["problems"][1]["key"]),
        (2, &json!(4), &json!("limit"))
    );
    assert_snapshot!("problems", ran.stderr);
}

#[test]
fn bad_input_is_refused_before_anything_is_installed_or_recorded() {
    let project = Project::new();
    project.rondo(&["run", "missing.md"]).refused(&["cannot read missing.md", "rondo init"]);
    project.rondo(&["run", "/dev/zero"]).refused(&["over 1 MiB"]);
    project.run(json!({"agent": "claud"})).refused(&["task.md:2: agent", "did you mean `claude`?"]);
    project.run(json!({"agent": "codex"})).refused(&["OPENAI_API_KEY holds no key", "export OPENAI_API_KEY"]);
    project
        .run(json!({"command": "true", "skills": ["review"]}))
        .refused(&["task.md:3: skills: there is no skill `review`"]);

    project
        .run(json!({"agent": "aider"}))
        .refused(&["task.md:2: agent: there is no agent `aider`", "rondo agents add"]);

    project.write_loop(json!({"command": "true"}));
    project.rondo(&["run", ".rondo/task.md", "--out", "status.txt"]).refused(&["cannot write to status.txt"]);
    project.rondo(&["run", ".rondo/task.md", "--data", "status.txt"]).refused(&["status.txt"]);
    project.write("data/prices.toml", "[models]\nm = 3");
    project.start_again().wait().refused(&["prices.toml:2:", "input = 1.25"]);
    fs::File::create(project.path("data/prices.toml")).unwrap().set_len(8 << 30).unwrap();
    project.start_again().wait().refused(&["prices.toml is over 4 MiB"]);
    fs::remove_file(project.path("data/prices.toml")).unwrap();

    fs::remove_dir_all(project.path("repo/.git")).unwrap();
    project.start_again().wait().refused(&["is not in a git repository", "git init"]);
    project.rondo(&["init"]).refused(&["is not in a git repository"]);
    project.git(&["init", "-q"]);
    project.start_again().wait().refused(&["has no commit yet"]);

    assert!(!project.path("data/agents").exists());
    assert_eq!(fs::read_dir(project.path("data/artifacts")).unwrap().count(), 0);
}

#[test]
fn init_writes_a_valid_loop_and_never_overwrites_one() {
    let project = Project::with_files(&[("Makefile", "test:\n\ttrue\n")]).env("OPENAI_API_KEY", "made-up");
    assert_eq!(project.rondo(&["init", "Mend the parser."]).exit, 0);
    let written = fs::read_to_string(project.path("repo/.rondo/task.md")).unwrap();
    assert_snapshot!("init", written);
    assert_eq!(project.rondo(&["check", ".rondo/task.md"]).exit, 0);

    project.rondo(&["init"]).refused(&[".rondo/task.md already exists"]);
    assert_eq!(fs::read_to_string(project.path("repo/.rondo/task.md")).unwrap(), written);
}
