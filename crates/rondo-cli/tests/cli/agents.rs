//! The real Claude Code and Codex from npm, and agents from other packages.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    FIXED, KEY, Project, patience,
    script::{CLOSING_TEXT, scripted},
};

macro_rules! with_both_agents {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn claude() {
                super::$test("claude");
            }

            #[test]
            fn codex() {
                super::$test("codex");
            }
        }
    )*};
}
pub(crate) use with_both_agents;

with_both_agents!(
    it_fixes_a_repository_without_seeing_the_key,
    a_failed_check_starts_another_attempt_in_the_same_conversation,
    a_lost_conversation_is_begun_again,
    a_dead_key_ends_the_run_at_once,
    a_cap_reached_mid_run_keeps_the_work,
    it_works_for_an_ordinary_user,
);

fn it_fixes_a_repository_without_seeing_the_key(agent: &str) {
    let model = scripted(100);
    let project = Project::new().model(&model).with_agent_cache();
    let instructions = "[[sh:echo fixed > status.txt]] [[sh:env > $RONDO_OUT/env.txt]]";
    let ran = project.run(json!({"agent": agent, "effort": "high", "checks": [FIXED], "instructions": instructions}));
    let ran = ran.ended("verified", "checks_passed");

    assert_eq!((ran.changed(), ran.text("summary")), (vec!["status.txt"], CLOSING_TEXT));
    assert!(ran.file("env.txt").contains("RONDO_PROMPT=") && !ran.file("env.txt").contains(KEY));
    assert!(
        ran.file("transcript.log").contains("\n> shell: echo fixed > status.txt\n"),
        "{}",
        ran.file("transcript.log")
    );
    assert!(
        ran.stderr.contains("shell: echo fixed > status.txt") && ran.stderr.contains("spent so far: $0.0004"),
        "{}",
        ran.stderr
    );
    // There are three calls, each of 100 × $2, 50 × $0.10 and 20 × $10 a million.
    let spend = json!({"usd": 0.001215, "estimated_usd": 0.0, "tokens": 510, "input_tokens": 300, "cache_read_tokens": 150,
                       "cache_write_tokens": 0, "output_tokens": 60, "calls": 3, "estimated": false});
    assert_eq!(ran.run["spend"], spend);
    assert_eq!((&ran.run["refused_hosts"], &ran.run["notes"]), (&json!([]), &json!([])));
    let first = &model.calls()[0].body;
    assert!(first["model"] == ran.run["model"] && first.to_string().contains(r#""effort":"high""#));
}

/// A check whose output holds the directive that makes it pass, so only an agent that is shown that output succeeds.
const TELLING_CHECK: &str = "grep -qx fixed status.txt || { echo '[[sh:echo fixed > status.txt]]'; exit 1; }";

fn a_failed_check_starts_another_attempt_in_the_same_conversation(agent: &str) {
    let model = scripted(100);
    let project = Project::with_files(&[("status.txt", "broken\n"), ("check.sh", TELLING_CHECK)])
        .model(&model)
        .with_agent_cache();
    let ran = project
        .run(json!({"agent": agent, "checks": ["sh check.sh"], "instructions": "[[sh:echo almost > status.txt]]"}));
    let ran = ran.ended("verified", "checks_passed");

    assert!(ran.run["attempts"] == 2 && ran.patch().contains("-broken\n+fixed\n"));
    assert!(model.calls()[2].body.to_string().contains(CLOSING_TEXT), "the second attempt did not remember the first");
}

fn a_lost_conversation_is_begun_again(agent: &str) {
    let model = scripted(100);
    let project = Project::with_files(&[("status.txt", "broken\n"), ("check.sh", TELLING_CHECK)])
        .model(&model)
        .with_agent_cache();
    let check = format!("{FIXED} || until [ -e go ]; do sleep 0.01; done; sh check.sh");
    let running = project.start(json!({"agent": agent, "checks": [check], "evidence": false}));
    running.until_it_says("Check:");
    let folder = project.live_run().unwrap();
    fs::remove_dir_all(folder.join(format!("agent/home/.{agent}"))).unwrap();
    fs::write(folder.join("check/work/go"), "").unwrap();
    assert!(running.wait().ended("verified", "checks_passed").stderr.contains("Starting a new conversation"));
}

fn a_dead_key_ends_the_run_at_once(agent: &str) {
    let model = scripted(100);
    let project = Project::new()
        .model(&model)
        .with_agent_cache()
        .env("ANTHROPIC_API_KEY", "dead-key")
        .env("OPENAI_API_KEY", "dead-key");
    let ran = project.run(json!({"agent": agent, "checks": [FIXED]})).ended("failed", "key_rejected");

    assert!(ran.text("detail").contains("_API_KEY") && !ran.file("transcript.log").contains("dead-key"));
    assert_eq!((model.calls().len(), &ran.run["spend"]["tokens"], &ran.run["attempts"]), (1, &json!(0), &json!(1)));
}

fn a_cap_reached_mid_run_keeps_the_work(agent: &str) {
    let model = scripted(10_000);
    let project = Project::new().model(&model).with_agent_cache();
    let instructions: String = (1..=9).map(|step| format!("[[sh:echo {step} >> steps.txt]]")).collect();
    let ran = project.run(json!({"agent": agent, "limits": {"run": {"tokens": 35_000}}, "instructions": instructions}));
    let ran = ran.ended("failed", "over_budget");

    assert_eq!((model.calls().len(), &ran.run["spend"]["tokens"]), (3, &json!(30_210)));
    assert!(ran.patch().ends_with("+1\n+2\n+3\n"), "{}", ran.patch());
}

fn it_works_for_an_ordinary_user(agent: &str) {
    let model = scripted(100);
    let keys = json!({"agent": agent, "checks": [FIXED], "instructions": "[[sh:echo fixed > status.txt]]"});
    Project::new()
        .with_patience(patience::INSTALL)
        .model(&model)
        .unprivileged()
        .run(keys)
        .ended("verified", "checks_passed");
}

#[test]
fn racing_runs_install_a_package_once() {
    let project = Project::new().with_patience(patience::INSTALL);
    project.write_loop(json!({"agent": "npm:semver@7.6.3", "command": "semver -i minor 1.2.3"}));
    let runs =
        [project.start_again(), project.start_again()].map(|running| running.wait().ended("unverified", "no_checks"));

    assert!(runs.iter().all(|ran| (ran.text("summary"), ran.text("agent")) == ("1.3.0", "npm:semver@7.6.3")));
    assert_eq!(runs.iter().filter(|ran| ran.stderr.contains("Installing npm:semver@7.6.3")).count(), 1);
    let tampering = project.run(json!({"agent": "npm:semver@7.6.3", "command": "touch /opt/agent/bin/x"}));
    assert!(tampering.ended("failed", "agent_error").text("detail").contains("Read-only"));
}

#[test]
fn a_pip_agent_with_no_version_and_no_command_is_the_newest_and_gets_the_prompt() {
    let ran = Project::new()
        .with_patience(patience::INSTALL)
        .run(json!({"agent": "pip:pyflakes", "instructions": "def ("}))
        .ended("failed", "agent_error");
    assert!(
        ran.text("agent").starts_with("pip:pyflakes@") && ran.text("detail").contains("<stdin>:"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_failed_or_interrupted_install_is_never_used() {
    let project = Project::new().with_patience(patience::INSTALL);
    project.run(json!({"agent": "npm:semver@0.0.0-none"})).refused(&[
        "could not be installed",
        "No matching version",
        "fix:",
    ]);

    let running = project.start(json!({"agent": "pip:pyflakes@3.2.0", "command": "pyflakes --version"}));
    project.until_exists(&project.path("data/agents/.pip:pyflakes.draft/made/venv"));
    running.signal(Signal::KILL);
    running.wait();
    let names = fs::read_dir(project.path("data/agents")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| !name.to_str().unwrap().starts_with('.') && name != "logs").count(), 0);
    assert!(project.start_again().wait().ended("unverified", "no_checks").text("summary").starts_with("3.2.0"));
}
