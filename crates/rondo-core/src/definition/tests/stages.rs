//! Tests of the keys `stages` and `candidates`.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::definition::{Definition, LoopFile, Place, StageKind};

fn read(mut keys: Value) -> Definition {
    keys["name"] = "n".into();
    keys["instructions"] = "Do it.".into();
    Definition::from_json(keys).unwrap()
}

fn agents(definition: &Definition) -> Vec<String> {
    definition.working_agents().map(|agent| agent.in_words()).collect()
}

#[test]
fn a_stage_takes_what_it_lacks_from_the_loop_but_not_another_agents_model() {
    let definition = read(json!({"agent": "claude", "model": "big", "effort": "high", "stages": [
        {"name": "a"},
        {"name": "b", "agent": "claude@2.1.0", "candidates": [{}, {"model": "small"}, "Codex"]},
        {"name": "c", "command": "fmt"},
    ]}));
    assert_eq!(
        agents(&definition),
        ["claude (big)", "claude@2.1.0 (big)", "claude@2.1.0 (small)", "codex (gpt-6.2-sol)", "`fmt`"]
    );
    assert_eq!(definition.working_agents().filter(|agent| agent.effort.is_some()).count(), 4);
}

#[test]
fn a_command_is_plain_unless_it_is_told_something_or_no_other_stage_is_an_agent() {
    let kinds =
        |stages: Value| read(json!({"stages": stages})).stages.iter().map(|stage| stage.kind).collect::<Vec<_>>();
    let plain = json!({"name": "plain", "command": "fmt", "checks": "true"});
    for agent in
        [json!({"name": "a", "command": "x", "instructions": "Y."}), json!({"name": "a", "command": "x $RONDO_PROMPT"})]
    {
        assert_eq!(kinds(json!([agent, plain])), [StageKind::Agent, StageKind::Command]);
    }
    assert_eq!(kinds(json!([plain, {"name": "b", "approve": "Yes"}])), [StageKind::Agent, StageKind::Approval]);
}

#[test]
fn roles_fill_stages_and_candidates_and_give_the_loop_its_repository() {
    let definition = read(
        json!({"stages": [{"name": "a", "role": "one"}, {"name": "b", "candidates": [{"role": "one"}, {"role": "two"}]}]}),
    );
    let refused: Vec<_> = definition.unavailable(Place::Foreground).into_iter().filter_map(|it| it.key).collect();
    assert_eq!(refused, ["stages[0].role", "stages[1].candidates[0].role", "stages[1].candidates[1].role"]);
    let mut roles =
        HashMap::from([("one".to_owned(), json!({"command": "x", "instructions": "Be brief.", "repos": "/repo"}))]);
    assert_eq!(definition.with_roles(&roles).unwrap_err()[0].key.as_deref(), Some("stages[1].candidates[1].role"));
    roles.insert("two".into(), json!({"agent": "codex", "repos": "/other"}));
    assert!(definition.with_roles(&roles).unwrap_err()[0].message.contains("is not that of an earlier role"));
    roles.insert("two".into(), json!({"agent": "codex"}));
    let whole = definition.with_roles(&roles).unwrap();
    assert_eq!(
        (agents(&whole), whole.repos[0].repo.as_str()),
        (["`x`", "`x`", "codex (gpt-6.2-sol)"].map(String::from).into(), "/repo")
    );
    assert_eq!([&whole.instructions, &whole.stages[0].instructions], ["Do it.", "Be brief."]);
}

#[test]
fn bad_stages_and_candidates_are_refused_at_their_line() {
    let problems = |front: &str| {
        let problems = LoopFile::parse(format!("---\n{front}\n---\nDo it.").as_bytes(), "n").err().unwrap();
        problems
            .iter()
            .map(|it| format!("{}: {}", it.line.unwrap_or_default(), it.message))
            .collect::<Vec<_>>()
            .join("; ")
    };
    let many: String = (0..21).map(|number| format!("\n  - {{name: s{number}}}")).collect();
    for (front, expected) in [
        ("agent: claude\nstages:\n  - name: Plan\n  - name: plan", "5: an earlier stage is named `plan` too"),
        ("stages:\n  - {name: a, approve: true}", "2: no stage does any work"),
        ("agent: claude\nstages: []", "3: no stage does any work"),
        (
            "stages:\n  - {name: a, command: x}\n  - name: b\n    approve: true\n    checks: y",
            "6: an approval runs nothing",
        ),
        (
            "stages:\n  - {name: a, command: x}\n  - {name: b, approve: true}\n  - {name: c, approve: true}",
            "5: the stage before it is an approval too",
        ),
        ("stages:\n  - {name: a, command: x}\n  - {name: b}", "4: nothing says who does the work"),
        ("agent: claude\nstages:\n  - {command: x}", "4: it is missing"),
        ("agent: claude\nstages:\n  - {name: ../a}", "4: `../a` is not a plain name"),
        ("agent: claude\nstages:\n  - {name: a, protocol: acp}", "4: a built-in agent is driven by its own protocol"),
        ("agent: claude\ncandidates: 2\nstages: {name: a}", "3: the loop has `stages`"),
        (
            "agent: claude\ncarry: true\nstages: [{name: a}, {name: b, approve: true}]",
            "4: later runs would overtake the carried work that waits",
        ),
        (&format!("agent: claude\nstages:{many}"), "3: it has 21 stages"),
        ("agent: claude\ncandidates: 9", "3: `9` is out of range"),
        ("agent: claude\ncandidates: 0", "3: `0` is out of range"),
        ("agent: claude\ncandidates: []", "3: it has 0 candidates"),
        ("candidates:\n  - {agent: claude}\n  - {model: m}", "4: nothing says who does the work"),
        ("candidates:\n  - {agent: claude, checks: x}", "3: unknown key"),
        ("candidates: claude", "2: it is neither a number nor a list"),
        ("candidates:\n  - claude\n  - [codex]", "4: it should be a mapping"),
    ] {
        assert_eq!(problems(front), expected, "{front}");
    }
}
