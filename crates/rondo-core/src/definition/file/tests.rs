//! Tests of reading loop files.

use std::time::Duration;

use insta::assert_snapshot;
use serde_json::Value;

use crate::{
    definition::{Agent, Definition, Form, LoopFile, Place},
    loops::forecast::WorstCase,
    money::Usd,
};

const EXAMPLE: &str = r#"---
agent: claude
model: claude-sonnet-5-5
triggers:
  - cron: "0 6 * * 1-5"
    timezone: Europe/Berlin
  - on: [github:issues.labeled]
    when: { event.label.Name: flaky }
checks: [cargo test]
limits:
  run: { time: 20m, usd: 2, attempts: 3 }
  day: { usd: 10 }
deliver: pull_request
---
Find one flaky test
and fix its cause.
"#;

fn parse(text: impl AsRef<[u8]>) -> Definition {
    LoopFile::parse(text.as_ref(), "task").unwrap().definition
}

fn problems(text: impl AsRef<[u8]>) -> String {
    let problems = LoopFile::parse(text.as_ref(), "task").unwrap_err();
    problems.iter().map(|problem| format!("{}: {problem}\n", problem.line.unwrap_or(0))).collect()
}

#[test]
fn a_file_gives_its_keys_and_the_defaults_for_the_rest() {
    let definition = parse(EXAMPLE);
    assert_eq!((definition.name.as_str(), definition.deliver.form), ("task", Form::PullRequest));
    assert_eq!(definition.instructions, "Find one flaky test\nand fix its cause.");
    assert_eq!(
        (definition.limits.run.time, definition.limits.run.idle),
        (Duration::from_mins(20), Duration::from_mins(10))
    );
    assert_eq!(definition.network, None);
    assert_eq!(definition.next_slots("2027-01-01T12:00Z".parse().unwrap(), 1)[0].to_string(), "2027-01-04T05:00:00Z");
    assert_eq!(
        WorstCase::of(&definition.limits),
        WorstCase { day_usd: Usd::dollars(10), month_usd: Usd::dollars(310) }
    );
    assert_eq!(definition.unavailable(Place::Foreground), []);
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 6] = [
        EXAMPLE.replace('\n', "\r\n").into(),
        format!("\u{feff}{EXAMPLE}").into(),
        format!("\n \n{}\n\n", EXAMPLE.replace("---\n", "--- \t\n\n")).into(),
        EXAMPLE.replace("agent:", "Agent:").replace("limits:", "LIMITS:").replace("usd", "USD").into(),
        EXAMPLE.trim_end().into(),
        utf16(EXAMPLE),
    ];
    for variant in variants {
        assert_eq!(parse(&variant).keys(), parse(EXAMPLE).keys(), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn every_problem_is_listed_with_its_line_key_and_remedy() {
    let file = "---
agent: cluade
cheks: [cargo test]
limits:
  run:
    time: 30
    usd: two
    memory: 4
  day: { runs: 0, usd: 2,50 }
triggers:
  - cron: 0 0 30 2 *
    timezone: Mars/Olympus
  - every: 1h
    at: 2027-01-01
network: [registry, example.com/api]
setup:
  - echo a: b
secrets: [ANTHROPIC_API_KEY]
Setup: again
metric: { better: lowest }
---
";
    assert_snapshot!("many_problems", problems(file));
}

#[test]
fn a_broken_file_names_its_cause() {
    let files = [
        "Just a task.".to_owned(),
        "---\nagent: claude\nDo it.".into(),
        "---\nagent: claude\n---\n".into(),
        "---\n---\nDo it.".into(),
        "---\nagent:claude\n---\nDo it.".into(),
        "---\ncommand: a\ntriggers:\n  - cron: */5 * * * *\n---\n".into(),
        "---\ncommand: a\nchecks:\n  - ! grep -r TODO .\n---\n".into(),
        "---\ncommand: a\nlimits:\n\trun: {}\n---\n".into(),
        format!("---\ncommand: {}\n---\n", "[".repeat(100) + &"]".repeat(100)),
        format!("---\ncommand: a\n---\n{}", "x".repeat(600_000)),
        "x".repeat(2_000_000),
    ];
    assert_snapshot!("broken_files", files.map(problems).concat());
}

#[test]
fn an_agent_is_built_in_registered_or_a_plain_package_name() {
    let shown = |text: &str| text.parse::<Agent>().map(|agent| agent.to_string()).ok();
    assert_eq!(shown("Claude").unwrap(), "claude@2.1.358");
    assert_eq!(shown("codex@0.170.0").unwrap(), "codex@0.170.0");
    assert_eq!(shown("npm:@scope/tool@1.2.3").unwrap(), "npm:@scope/tool@1.2.3");
    assert_eq!(shown("npm:@scope/tool@latest").unwrap(), "npm:@scope/tool");
    assert_eq!(shown("pip:ruff==0.8.0").unwrap(), "pip:ruff@0.8.0");
    assert_eq!(shown("Reviewer@v1/beta").unwrap(), "Reviewer@v1/beta");
    for text in [
        "npm:--global",
        "npm:../x",
        "pip:git+https://example.com/x",
        "npm:a@^1",
        "gem:x",
        "npm:",
        "codx",
        "Claude Code",
    ] {
        assert_eq!(shown(text), None, "{text}");
    }
}

#[test]
fn a_key_that_would_be_ignored_is_named() {
    let definition = parse("---\ncommand: a\nrole: writer\ncarry: false\n---\n");
    assert_eq!(
        definition.unavailable(Place::Foreground).iter().map(|problem| problem.key.as_deref()).collect::<Vec<_>>(),
        [Some("role")]
    );
}

#[test]
fn what_would_be_misread_or_could_not_be_a_file_is_refused() {
    let cases = [
        ("limits: {run: {tokens: 500.000}}", "thousands or a fraction"),
        ("triggers: {cron: '*/90 * * * *'}", "write `every: 90m`"),
        (&format!("inputs: {{a: '{}'}}", "{{event.a}}".repeat(51)), "over 50 placeholders"),
    ];
    for (line, cause) in cases {
        let said = problems(format!("---\ncommand: 'true'\n{line}\n---\n"));
        assert!(said.starts_with("3: ") && said.contains(cause), "{said}");
    }
    let deep = (0..16).fold(Value::Null, |inner, _| Value::from(vec![inner]));
    for (key, value) in [("tags", deep), ("checks", vec!["x".repeat(60_000); 30].into())] {
        let refusal = Definition::from_json(serde_json::json!({"name": "a", "command": "true", key: value}));
        assert!(refusal.unwrap_err()[0].message.contains("too large or too deeply nested"));
    }
}

#[test]
fn free_text_is_typed_and_the_label_falls_back_on_the_name() {
    let definition =
        parse("---\ncommand: a\nlabel: Nightly\ndescription: Tidies.\ntags: ci\ntemplate: changelog\n---\n");
    assert_eq!(definition.label(), "Nightly");
    assert_eq!(definition.description.as_deref(), Some("Tidies."));
    assert_eq!(definition.tags, ["ci"]);
    assert_eq!(definition.template.as_deref(), Some("changelog"));
    assert_eq!(parse(EXAMPLE).label(), "task");
}

#[test]
fn a_layout_adds_no_line_to_the_setup() {
    assert_eq!(parse("---\ncommand: a\nlayout: tessl\nsetup: make\n---\n").setup, ["make"]);
}

#[test]
fn a_key_is_suggested_only_when_it_is_near() {
    for (key, remedy) in [("chekcs", "did you mean `checks`?"), ("trigger", "did you mean `triggers`?")] {
        assert!(problems(format!("---\ncommand: a\n{key}: x\n---\n")).contains(remedy));
    }
    for key in ["schedule", "timeout", "env", "prompt", "steps"] {
        assert!(problems(format!("---\ncommand: a\n{key}: x\n---\n")).contains("use one of name, label"), "{key}");
    }
}

#[test]
fn anchors_merges_blocks_and_empty_values_read_as_in_yaml() {
    let definition = parse(
        "---\ncommand: &test make test\nchecks: *test\nmodel:\nsetup: |\n  a\n  b\ninputs: { a: , b: '' }\n\
         limits:\n  run: &caps { usd: 1 }\n  day: { <<: *caps, runs: 2 }\n---\n",
    );
    let expected = serde_json::json!({
        "command": "make test", "checks": "make test", "model": null, "setup": "a\nb\n", "inputs": {"a": null, "b": ""},
        "limits": {"run": {"usd": 1}, "day": {"usd": 1, "runs": 2}}, "name": "task", "instructions": "",
    });
    assert_eq!(definition.keys(), &expected);
}
