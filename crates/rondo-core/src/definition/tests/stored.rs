//! Tests that stored keys load and run even where today's rules would refuse them as input.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};

use crate::{
    definition::{
        Connection, Connector, Definition, Destination, Environment, FireParameters, Overrides, Purpose, source_key,
        stored_source_key,
    },
    fire::{Admission, FireReason},
    text::template::Inputs,
};

fn loop_with(keys: &Value) -> Value {
    let mut all = json!({"name": "task", "agent": "claude", "instructions": "Do it."});
    json_patch::merge(&mut all, keys);
    all
}

/// Loads a loop as the store does, after making sure that it would be refused as input.
fn outdated(keys: &Value) -> Definition {
    let keys = loop_with(keys);
    assert!(Definition::from_json(keys.clone()).is_err(), "{keys}");
    let definition: Definition = serde_json::from_value(keys.clone()).unwrap();
    assert_eq!(json!(definition), keys);
    definition
}

/// Fires a loop through its first trigger, if it has one.
fn fire(definition: &Definition, with: &Value, is_follow_up: bool) -> Result<Definition, Admission> {
    let with = Overrides::from_json(with).unwrap();
    let trigger = definition.triggers.first();
    let purpose = if is_follow_up { Purpose::FollowUp } else { Purpose::Task };
    let cause = FireParameters { trigger, payload: &Value::Null, inputs: &Inputs::new(), with: &with, purpose };
    definition.clone().plan(&cause).map(|plan| plan.definition)
}

#[test]
fn a_stored_loop_is_held_to_no_rule_for_input() {
    let many_inputs = Value::from_iter((0..101).map(|number| (format!("input{number}"), "x")));
    let on = |when: Value| json!({"triggers": {"on": "custom:a", "when": {"event.a": when}}});
    let cases = [
        json!({"retired": 1, "limits": {"run": {"retired": 1}}}),
        json!({"label": "", "description": "x".repeat(70_000), "instructions": "x".repeat(1_100_000)}),
        json!({"inputs": many_inputs}),
        json!({"inputs": {"a b": "{{ inputs.c }}"}, "params": {"d e": "optional"}}),
        json!({"agent": null}),
        json!({"instructions": null, "protocol": "acp"}),
        json!({"carry": true, "concurrency": {"keys": ["{{ inputs.absent }}", "k".repeat(201)]}}),
        json!({"deliver": {"as": "patch", "max_open": 0}}),
        json!({"overlays": {"with": {"time": "0s"}}, "select_overlays": "absent"}),
        json!({"repos": ["/a", "/a", "/b", "/c", {"repo": "/d", "workdir": "x"}, {"repo": "/e", "workdir": "y"}]}),
        json!({"environment": {"secret_variables": {"A": "b"}}, "context": "a b", "snapshot": "a b"}),
        json!({"triggers": [{"name": "a", "cron": "0 0 30 2 *", "when": {}}, {"name": "a", "on": []}]}),
        on(json!({"not": {"not": {"not": {"not": {"in": []}}}}})),
        on(json!({"exists": false, "equals": 1})),
    ];
    for keys in cases {
        let definition = outdated(&keys);
        assert_eq!(definition.with_roles(&HashMap::new()).err(), None);
        assert_eq!(fire(&definition, &json!({"model": "other"}), true).err(), None);
    }
}

#[test]
fn a_stored_value_that_breaks_a_rule_is_kept_and_does_not_become_the_default() {
    let limits = outdated(&json!({"limits": {"run": {"attempts": 5000, "memory": "1M", "idle": "0s"}, "failures": 0}}));
    assert_eq!((limits.limits.run.attempts, limits.limits.run.memory), (5000, 1 << 20));
    assert_eq!((limits.limits.run.idle, limits.limits.failures), (Duration::ZERO, 0));

    assert_eq!(outdated(&json!({"checks": vec!["true"; 101]})).checks.len(), 101);
    let long_pattern = "p".repeat(300);
    assert!(outdated(&json!({"protect": format!("./{long_pattern}")})).protect.matcher()(&long_pattern));

    let names = outdated(&json!({
        "name": "a/b", "agent": "codx", "model": "a b", "secrets": "RONDO_OLD", "skills": "a.b@1", "runs_on": "Big One",
        "notify": "slack:#é", "network": "intranet",
    }));
    assert_eq!((names.name.as_str(), names.agent.model()), ("a/b", Some("a b")));
    assert_eq!(names.agent.program.unwrap().to_string(), "codx");
    assert_eq!(names.equipment.secrets, ["RONDO_OLD"]);
    assert_eq!(names.equipment.skills[0].to_string(), "a.b@1");
    assert_eq!(names.runs_on.as_deref(), Some("big one"));
    assert_eq!(serde_json::from_value::<Destination>(json!(names.notify[0].to)).unwrap().to_string(), "slack:#é");
    assert!(names.network.unwrap().hosts[0].covers("intranet", 443));

    let triggers = json!([{"every": "500ms"}, {"cron": "*/90 * * * *"}, {"on": "github:retired.event"}]);
    let triggers = outdated(&json!({"triggers": triggers})).triggers;
    assert_eq!(triggers[0].schedule().unwrap().identity(), "every 500");
    assert_eq!(triggers[1].schedule().unwrap().identity(), "cron */90 * * * * UTC");
    assert_eq!(triggers[2].patterns(), ["github:retired.event"]);
}

#[test]
fn a_stored_value_that_cannot_be_understood_is_the_definitions_fault() {
    let cases = [
        json!({"name": null}),
        json!({"limits": {"run": {"usd": "plenty"}}}),
        json!({"limits": "none"}),
        json!({"deliver": "carrier pigeon"}),
        json!({"checks": [{"a": "b"}]}),
        json!({"agent": "gem:aider"}),
        json!({"protect": "{a"}),
        json!({"repos": {"repo": "/a", "workdir": "../b"}}),
        json!({"triggers": {"every": "0s"}}),
        json!({"triggers": {"every": "1h", "api": true}}),
        json!({"triggers": {"on": "custom:a", "when": {"event.a": {"retired": 1}}}}),
    ];
    for keys in cases {
        assert!(serde_json::from_value::<Definition>(loop_with(&keys)).unwrap().fault.is_some(), "{keys}");
    }
}

#[test]
fn a_stored_override_that_breaks_a_rule_still_applies() {
    let with = json!({"model": "a b", "network": "full"});
    let definition = outdated(&json!({"triggers": {"api": true, "with": with}}));
    let run = fire(&definition, &json!({}), false).unwrap();
    assert_eq!(run.agent.model(), Some("a b"));
    assert_eq!(run.network, None);
    assert_eq!(definition.variants().len(), 2);
}

#[test]
fn what_an_override_adds_to_an_outdated_loop_is_still_refused() {
    let definition = outdated(&json!({"limits": {"run": {"time": "0s"}}, "carry": true}));
    assert!(Overrides::from_json(&json!({"time": "0s"})).is_err());
    for with in [json!({"instructions": null}), json!({"agent": null}), json!({"concurrency": {"mode": "allow"}})] {
        assert_eq!(fire(&definition, &with, false).unwrap_err().reason, FireReason::InvalidOverride, "{with}");
    }
    let no_task = outdated(&json!({"retired": 1, "triggers": {"api": true, "with": {"skill": "a", "time": "1h"}}}));
    assert!(fire(&no_task, &json!({"instructions": null}), false).is_ok());
    assert!(fire(&no_task, &json!({"instructions": null, "skill": null}), false).is_err());
}

#[test]
fn what_a_role_adds_to_an_outdated_loop_is_still_refused() {
    let definition = outdated(&json!({"role": "writer", "label": "", "limits": {"run": {"attempts": 5000}}}));
    let with_role = |role: Value| definition.with_roles(&HashMap::from([("writer".to_owned(), role)]));
    assert_eq!(with_role(json!({"model": "small"})).unwrap().limits.run.attempts, 5000);
    for (role, key) in [(json!({"protocol": "acp"}), "protocol"), (json!({"command": ""}), "command")] {
        let problems = with_role(role).unwrap_err();
        assert_eq!(problems.iter().map(|problem| problem.key.as_deref()).collect::<Vec<_>>(), [Some(key)]);
    }
}

#[test]
fn a_stored_connection_is_held_to_no_rule_for_input() {
    let keys = json!({"type": "github", "token": "a b", "poll": "48h", "repos": "acme", "retired": 1});
    assert_eq!(Connection::from_json(&keys).err().unwrap().len(), 4);
    let Ok(Connection::Forge(forge)) = Connection::from_stored(&keys) else { panic!("it is not a forge") };
    assert_eq!(forge.poll, Some(Duration::from_hours(48)));
    assert_eq!(forge.name_of("https://github.com/other/app"), None);
    assert!(Connection::from_stored(&json!({"type": "github", "token": "t", "url": "nowhere"})).is_err());
}

#[test]
fn a_stored_connector_is_held_to_no_rule_for_input() {
    let keys = json!({"url": "https://a:b@example.com", "tools": "a*b", "headers": {"A": "é"}, "secrets": "A"});
    assert_eq!(Connector::from_json(&keys).err().unwrap().len(), 4);
    let Ok(Connector::Remote(remote)) = Connector::from_stored(&keys) else { panic!("it is not remote") };
    assert_eq!(json!([remote.tools, remote.headers]), json!([["a*b"], [["A", "é"]]]));
    assert!(Connector::from_stored(&json!({})).is_err());
}

#[test]
fn a_stored_environment_is_held_to_no_rule_for_input() {
    let keys = json!({"variables": {"HOME": "/a", "N": 3}, "secret_variables": {"1A": " b "}, "retired": 1});
    assert_eq!(Environment::from_json(&keys).unwrap_err().len(), 4);
    let environment = Environment::from_stored(&keys).unwrap();
    assert_eq!(json!(environment.variables), json!([["HOME", "/a"], ["N", "3"]]));
    assert_eq!(json!(environment.secret_variables), json!([["1A", " b "]]));
    assert!(Environment::from_stored(&json!({"variables": ["a"]})).is_err());
}

#[test]
fn a_stored_source_may_have_an_unknown_key() {
    let keys = json!({"secret": "0123456789abcdef", "retired": 1});
    assert!(source_key(&keys).is_err());
    assert!(stored_source_key(&keys).unwrap().is("0123456789abcdef"));
    assert!(stored_source_key(&json!({})).is_err());
}
