//! Translates the spec of a new agent.ceo loop into a definition. A field that could have no effect is refused.

use std::collections::HashSet;

use rondo_core::{
    definition::{Builtin, slug},
    identity::access::Denied,
    loops::edit::Edit,
    problem::Problem,
    text,
};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantNames;
use uuid::Uuid;

use super::{
    annotation::{ANNOTATION, Annotation},
    patterns::{Params, Pattern},
};
use crate::json::{object, without_nulls};

/// Pairs the start of a loop key with the field of the spec that sets it. The first pair that fits counts.
const SPEC_FIELDS: [(&str, &str); 16] = [
    ("triggers", "spec.schedule.every_seconds"),
    ("limits.total.time", "spec.budget.max_wall_minutes"),
    ("limits.run.time", "spec.pattern_params.experiment_budget"),
    ("limits", "spec.budget.max_turns"),
    ("instructions", "spec.pattern_params.goal"),
    ("reviewer", "spec.observer.binding"),
    ("role", "spec.participants[0].binding"),
    ("agent", "spec.participants[0].binding"),
    ("stages", "spec.participants"),
    ("candidates", "spec.participants"),
    ("repos", "spec.pattern_params.repo"),
    ("carry", "spec.pattern_params.repo"),
    ("checks", "spec.pattern_params.checks"),
    ("metric.better", "spec.pattern_params.keep_rule"),
    ("metric", "spec.pattern_params.objective_metric"),
    ("label", "spec.label"),
];

/// The body of a request that makes a loop.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewLoop {
    card_id: Option<String>,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    pattern_id: String,
    org_id: Option<String>,
    label: Option<String>,
    observer: Option<Member>,
    participants: Vec<Member>,
    pattern_params: Params,
    schedule: Schedule,
    #[serde(default)]
    budget: Budget,
    #[serde(default)]
    stop_conditions: Vec<StopCondition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Member {
    member_id: String,
    #[serde(rename = "kind")]
    _kind: Option<MemberKind>,
    binding: Option<String>,
    /// This field is ignored, because the member's place in the spec already gives its role.
    #[serde(rename = "role")]
    _role: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum MemberKind {
    OrgRole,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Schedule {
    every_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Budget {
    max_turns: Option<u64>,
    max_wall_minutes: Option<f64>,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "params", rename_all = "snake_case", deny_unknown_fields)]
enum StopCondition {
    MaxTurns { max_turns: u64 },
}

impl NewLoop {
    /// Gives the edit that makes the loop. `roles` has the names of the project's roles.
    pub fn into_edit(self, org: &str, roles: &[String]) -> Result<Edit, Denied> {
        let spec = self.spec;
        let pattern = spec.check(org)?;
        let keys = object(&spec.keys(pattern, roles));
        let mut participants = spec.participants.into_iter().map(|member| member.member_id);
        let annotation = Annotation {
            card_id: self.card_id,
            participant: participants.next(),
            other_participants: participants.collect(),
            pattern_id: Some(spec.pattern_id),
            artifact_kind: spec.pattern_params.artifact_kind,
            observer: spec.observer.map(|observer| observer.member_id),
        };
        Ok(Edit { keys, annotations: object(&json!({ANNOTATION: annotation})), ..Edit::default() })
    }
}

impl Spec {
    /// Validates the spec, and gives its pattern.
    fn check(&self, org: &str) -> Result<Pattern, Denied> {
        if self.org_id.as_ref().is_some_and(|named| named != org) {
            return Err(Denied::Forbidden("`spec.org_id` is not the org of the path".into()));
        }
        let pattern = self.pattern_id.parse().map_err(|_| {
            let remedy = format!("use one of {}", Pattern::VARIANTS.join(", "));
            Denied::invalid("spec.pattern_id", "it is not an enabled pattern", remedy)
        })?;
        let members: HashSet<&String> = self.participants.iter().map(|member| &member.member_id).collect();
        let refuse = |message, remedy| Err(Denied::invalid("spec.participants", message, remedy));
        match self.participants.len() {
            0 => refuse("it is empty", "give at least one"),
            2.. if pattern == Pattern::Ralph => refuse("this pattern has one participant", "give exactly one"),
            count if members.len() < count => refuse("two have the same `member_id`", "give each its own"),
            _ if pattern == Pattern::Observed && self.observer.is_none() => {
                Err(Denied::invalid("spec.observer", "this pattern needs one", "add it"))
            }
            _ => self.pattern_params.check(pattern).map(|()| pattern),
        }
    }

    fn keys(&self, pattern: Pattern, roles: &[String]) -> Value {
        let conditions = self.stop_conditions.iter().map(|StopCondition::MaxTurns { max_turns }| *max_turns);
        let turns = conditions.chain(self.budget.max_turns).min();
        let time = self.budget.max_wall_minutes.map(|minutes| format!("{minutes}m"));
        let reviewer = self.observer.as_ref().map(|observer| {
            let (key, name) = observer.agent_or_role(roles);
            json!({key: name, "required": pattern == Pattern::Observed})
        });
        // Labels may repeat and Rondo's names may not, so the name gets a random suffix.
        let stem = text::one_line(self.label.as_deref().unwrap_or("loop"), 60).replace('/', "-");
        let mut keys = json!({
            "name": format!("{stem}-{:.8}", Uuid::new_v4().simple().to_string()),
            "triggers": [{"every": format!("{}s", self.schedule.every_seconds)}],
            "label": self.label,
            "limits": {"total": {"runs": turns, "time": time}, "day": {"runs": turns}},
            "reviewer": reviewer,
        });
        json_patch::merge(&mut keys, &self.pattern_params.keys(pattern));
        json_patch::merge(&mut keys, &self.who_works(pattern, roles));
        without_nulls(keys)
    }

    /// Gives the keys that make the participants the loop's agent, its candidates or its stages.
    fn who_works(&self, pattern: Pattern, roles: &[String]) -> Value {
        let bound = |member: &Member, stage: Option<String>| {
            let (key, name) = member.agent_or_role(roles);
            without_nulls(json!({"name": stage, key: name}))
        };
        match &self.participants[..] {
            [only] => bound(only, None),
            all if pattern.has_rivals() => {
                json!({"candidates": all.iter().map(|it| bound(it, None)).collect::<Value>()})
            }
            all => json!({"stages": all.iter().map(|it| bound(it, Some(slug(&it.member_id)))).collect::<Value>()}),
        }
    }
}

impl Member {
    /// Gives the loop key that binds the member, and its value. A role hides a built-in agent of the same name.
    fn agent_or_role(&self, roles: &[String]) -> (&'static str, &str) {
        let name = self.binding.as_deref().unwrap_or(&self.member_id);
        let is_agent = name.parse::<Builtin>().is_ok() && roles.iter().all(|role| role != name);
        (if is_agent { "agent" } else { "role" }, name)
    }
}

/// Moves a problem from a loop key to the field of the spec that set the key.
pub fn at_spec_field(problem: Problem) -> Problem {
    let key = problem.key.clone().unwrap_or_default();
    let of_participant =
        key.strip_prefix("stages[").or(key.strip_prefix("candidates[")).and_then(|it| it.split_once(']'));
    if let Some((index, inner)) = of_participant {
        return problem
            .at_key(format!("spec.participants[{index}].{}", if inner.is_empty() { "member_id" } else { "binding" }));
    }
    match SPEC_FIELDS.iter().find(|(start, _)| key.starts_with(start)) {
        Some((_, field)) => problem.at_key(*field),
        None => problem,
    }
}

#[cfg(test)]
mod tests {
    use rondo_core::definition::Definition;

    use super::*;

    fn translate(changes: Value, roles: &[String]) -> Result<Value, Denied> {
        let mut spec = json!({
            "pattern_id": "solo-loop",
            "participants": [{"member_id": "writer", "binding": "claude"}],
            "pattern_params": {"goal": "Tidy the docs."},
            "schedule": {"every_seconds": 600},
        });
        json_patch::merge(&mut spec, &changes);
        let new: NewLoop = serde_json::from_value(json!({"spec": spec})).unwrap();
        new.into_edit("acme", roles).map(|edit| edit.keys.into())
    }

    #[test]
    fn a_spec_becomes_a_valid_loop_with_the_lowest_of_its_turn_limits() {
        let condition = json!({"type": "max_turns", "params": {"max_turns": 3}});
        let keys = translate(json!({"budget": {"max_turns": 9}, "stop_conditions": [condition]}), &[]).unwrap();
        assert_eq!(keys["triggers"], json!([{"every": "600s"}]));
        assert_eq!(keys["limits"]["total"]["runs"], 3);
        assert_eq!(Definition::from_json(keys).unwrap().instructions, "Tidy the docs.");
    }

    #[test]
    fn a_role_hides_the_built_in_agent_of_the_same_name() {
        assert_eq!(translate(json!({}), &[]).unwrap()["agent"], "claude");
        assert_eq!(translate(json!({}), &["claude".into()]).unwrap()["role"], "claude");
    }

    #[test]
    fn the_observed_pattern_needs_an_observer_and_makes_it_a_required_reviewer() {
        let refusal = Denied::invalid("spec.observer", "this pattern needs one", "add it");
        assert_eq!(translate(json!({"pattern_id": "observed-loop"}), &[]), Err(refusal));
        let keys = translate(json!({"pattern_id": "observed-loop", "observer": {"member_id": "cto"}}), &[]).unwrap();
        assert_eq!(keys["reviewer"], json!({"role": "cto", "required": true}));
    }

    #[test]
    fn several_participants_are_stages_or_candidates_by_their_pattern() {
        let two = json!([{"member_id": "Head of Docs", "binding": "claude"}, {"member_id": "editor"}]);
        let solo = translate(json!({"participants": two}), &[]).unwrap();
        assert_eq!(
            solo["stages"],
            json!([{"name": "head-of-docs", "agent": "claude"}, {"name": "editor", "role": "editor"}])
        );
        let observed = json!({"pattern_id": "observed-loop", "participants": two, "observer": {"member_id": "cto"}});
        assert_eq!(translate(observed, &[]).unwrap()["candidates"], json!([{"agent": "claude"}, {"role": "editor"}]));
        let refusal = Denied::invalid("spec.participants", "this pattern has one participant", "give exactly one");
        assert_eq!(translate(json!({"pattern_id": "ralph-loop", "participants": two}), &[]), Err(refusal));
    }

    #[test]
    fn the_parameters_of_a_pattern_become_keys_and_are_refused_in_another() {
        let params = json!({"objective_metric": "wc -c < a", "keep_rule": "lower", "experiment_budget": 300});
        let keys = translate(json!({"pattern_id": "autoresearch-loop", "pattern_params": params}), &[]).unwrap();
        let definition = Definition::from_json(keys).unwrap();
        assert!(definition.carry && definition.limits.run.time.as_secs() == 300);
        assert_eq!(definition.metric.unwrap().command, "wc -c < a");
        let refusal =
            Denied::invalid("spec.pattern_params.objective_metric", "only autoresearch-loop has it", "remove it");
        assert_eq!(translate(json!({"pattern_params": params}), &[]), Err(refusal));
    }

    #[test]
    fn a_problem_with_a_loop_key_names_the_field_that_set_it() {
        let field = |key: &str| at_spec_field(Problem::new("it is wrong", "correct it").at_key(key)).key.unwrap();
        assert_eq!(field("limits.total.time"), "spec.budget.max_wall_minutes");
        assert_eq!(field("limits.day.runs"), "spec.budget.max_turns");
        assert_eq!(field("candidates[1].role"), "spec.participants[1].binding");
        assert_eq!(field("spec.observer"), "spec.observer");
    }
}
