//! Translates the spec of a new agent.ceo loop into a definition. A field that could have no effect is refused.

use rondo_core::{definition::Builtin, identity::access::Denied, loops::edit::Edit, problem::Problem, text};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::annotation::{ANNOTATION, Annotation};
use crate::json::{object, without_nulls};

/// The pattern in which an observer is optional, and only comments.
pub(super) const SOLO_PATTERN: &str = "solo-loop";
/// The pattern in which the observer must accept a tick's work.
const OBSERVED_PATTERN: &str = "observed-loop";
pub(super) const PATTERNS: [&str; 2] = [SOLO_PATTERN, OBSERVED_PATTERN];

/// Pairs the start of a loop key with the field of the spec that sets it. The first pair that fits counts.
const SPEC_FIELDS: [(&str, &str); 8] = [
    ("triggers", "spec.schedule.every_seconds"),
    ("limits.total.time", "spec.budget.max_wall_minutes"),
    ("limits", "spec.budget.max_turns"),
    ("instructions", "spec.pattern_params.goal"),
    ("reviewer", "spec.observer.binding"),
    ("role", "spec.participants[0].binding"),
    ("agent", "spec.participants[0].binding"),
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
struct Params {
    goal: String,
    artifact_kind: Option<String>,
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
        let participant = spec.check(org)?;
        let keys = object(&spec.keys(participant, roles));
        let annotation = Annotation {
            card_id: self.card_id,
            participant: Some(participant.member_id.clone()),
            pattern_id: Some(spec.pattern_id),
            artifact_kind: spec.pattern_params.artifact_kind,
            observer: spec.observer.map(|observer| observer.member_id),
        };
        Ok(Edit { keys, annotations: object(&json!({ANNOTATION: annotation})), ..Edit::default() })
    }
}

impl Spec {
    /// Validates the spec, and gives its one participant.
    fn check(&self, org: &str) -> Result<&Member, Denied> {
        if self.org_id.as_ref().is_some_and(|named| named != org) {
            return Err(Denied::Forbidden("`spec.org_id` is not the org of the path".into()));
        }
        if !PATTERNS.contains(&self.pattern_id.as_str()) {
            let remedy = format!("use {}", PATTERNS.join(" or "));
            return Err(Denied::invalid("spec.pattern_id", "it is not an enabled pattern", remedy));
        }
        let [participant] = &self.participants[..] else {
            return Err(Denied::invalid("spec.participants", "a loop has one participant", "give exactly one"));
        };
        if self.pattern_id == OBSERVED_PATTERN && self.observer.is_none() {
            return Err(Denied::invalid("spec.observer", "this pattern needs one", "add it"));
        }
        Ok(participant)
    }

    fn keys(&self, participant: &Member, roles: &[String]) -> Value {
        let conditions = self.stop_conditions.iter().map(|StopCondition::MaxTurns { max_turns }| *max_turns);
        let turns = conditions.chain(self.budget.max_turns).min();
        let time = self.budget.max_wall_minutes.map(|minutes| format!("{minutes}m"));
        let reviewer = self.observer.as_ref().map(|observer| {
            let (key, name) = observer.agent_or_role(roles);
            json!({key: name, "required": self.pattern_id == OBSERVED_PATTERN})
        });
        // Labels may repeat and Rondo's names may not, so the name gets a random suffix.
        let stem = text::one_line(self.label.as_deref().unwrap_or("loop"), 60).replace('/', "-");
        let (key, name) = participant.agent_or_role(roles);
        without_nulls(json!({
            key: name,
            "name": format!("{stem}-{:.8}", Uuid::new_v4().simple().to_string()),
            "instructions": self.pattern_params.goal,
            "triggers": [{"every": format!("{}s", self.schedule.every_seconds)}],
            "label": self.label,
            "limits": {"total": {"runs": turns, "time": time}, "day": {"runs": turns}},
            "reviewer": reviewer,
        }))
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
    match SPEC_FIELDS.iter().find(|(start, _)| problem.key.as_deref().is_some_and(|key| key.starts_with(start))) {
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
    fn a_problem_with_a_loop_key_names_the_field_that_set_it() {
        let field = |key: &str| at_spec_field(Problem::new("it is wrong", "correct it").at_key(key)).key.unwrap();
        assert_eq!(field("limits.total.time"), "spec.budget.max_wall_minutes");
        assert_eq!(field("limits.day.runs"), "spec.budget.max_turns");
        assert_eq!(field("spec.observer"), "spec.observer");
    }
}
