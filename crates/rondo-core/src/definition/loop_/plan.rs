//! What one fire makes of a definition: its inputs, and the keys that its run is frozen with.

use serde_json::{Value, json};

use super::Definition;
use crate::{
    definition::{triggers::Trigger, variants::Overrides},
    fire::{Admission, FireReason},
    problem::Problem,
    text::template::Inputs,
};

/// Why a run is made, which decides what it takes for settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The run does the loop's task from the start.
    Task,
    /// The run mends a pull request, so that there is no need to decide again whether there is work to do.
    FollowUp,
    /// A person has asked for the run, to go on with an earlier one.
    Continuation,
}

/// What a fire brings that can change its run.
pub struct FireParameters<'a> {
    pub trigger: Option<&'a Trigger>,
    pub payload: &'a Value,
    /// The caller's own inputs, which win over all others.
    pub inputs: &'a Inputs,
    pub with: &'a Overrides,
    pub purpose: Purpose,
}

/// The definition and the inputs of one run.
pub struct Plan {
    pub definition: Definition,
    pub inputs: Inputs,
}

/// How the definition of a run differs from its loop's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variation {
    overrides: Vec<Overrides>,
    purpose: Purpose,
}

impl Purpose {
    fn keys_left_out(self) -> &'static [&'static str] {
        match self {
            Self::Task => &[],
            Self::FollowUp => &["only_if", "metric", "concurrency"],
            Self::Continuation => &["only_if"],
        }
    }
}

impl Definition {
    pub fn plan(self, cause: &FireParameters<'_>) -> Result<Plan, Admission> {
        let (inputs, variation) = self.choose(cause)?;
        Ok(Plan { definition: self.varied(&variation)?, inputs })
    }

    /// Works out a fire's inputs and overrides. The loop, its overlays, the trigger and the caller each win over those
    /// before them.
    pub(crate) fn choose(&self, cause: &FireParameters<'_>) -> Result<(Inputs, Variation), Admission> {
        let FireParameters { trigger, payload, with, purpose, .. } = *cause;
        let mut from_fire = trigger.map(|trigger| trigger.inputs.fill(payload)).unwrap_or_default();
        from_fire.extend(cause.inputs.clone());
        let mut inputs = self.inputs.fill(payload);
        inputs.extend(from_fire.clone());

        let overlays = self.overlays.chosen(&inputs);
        inputs.extend(overlays.iter().flat_map(|overlay| overlay.inputs.fill(payload)));
        inputs.extend(from_fire);
        for param in &self.params {
            let is_empty = inputs.get(&param.name).is_none_or(String::is_empty);
            if is_empty && !param.is_optional && purpose == Purpose::Task {
                let problem =
                    Problem::new(format!("the input `{}` has no value", param.name), "give it one in `inputs`");
                return Err(Admission::refusal(FireReason::MissingInput, &problem));
            }
        }
        let overrides = overlays.iter().map(|overlay| &overlay.with).chain(trigger.map(|trigger| &trigger.with));
        Ok((inputs, Variation { overrides: overrides.chain([with]).cloned().collect(), purpose }))
    }

    pub(crate) fn varied(self, variation: &Variation) -> Result<Self, Admission> {
        let refusal = |problem: Problem| Admission::refusal(FireReason::InvalidOverride, &problem);
        let varied = self.overridden(&variation.overrides).map_err(refusal)?;
        match variation.purpose.keys_left_out() {
            [] => Ok(varied),
            left_out => varied.without(left_out).map_err(refusal),
        }
    }

    /// Gives the definition itself, and what each overlay and each trigger makes of it.
    pub fn variants(&self) -> Vec<Self> {
        let from_overlays = self.overlays.all.iter().map(|overlay| &overlay.with);
        let from_triggers = self.triggers.iter().map(|trigger| &trigger.with);
        let overrides = from_overlays.chain(from_triggers).filter(|with| !with.is_empty());
        let changed = overrides.filter_map(|with| self.clone().overridden(std::slice::from_ref(with)).ok());
        [self.clone()].into_iter().chain(changed).collect()
    }

    /// Applies the overrides in order, so that the later of two wins.
    fn overridden(self, all: &[Overrides]) -> Result<Self, Problem> {
        if all.iter().all(Overrides::is_empty) {
            return Ok(self);
        }
        let mut keys = self.keys.clone();
        all.iter().try_for_each(|overrides| overrides.apply(&mut keys))?;
        // A stored `with` moves its value to another key, so problems are matched without their keys. That excuses
        // nothing of a caller's, whose values have each been validated by `Overrides::from_json`.
        let is_same = |old: &Problem, new: &Problem| old.message == new.message && old.remedy == new.remedy;
        self.amended(keys, is_same).map_err(|mut problems| problems.remove(0))
    }

    fn without(self, left_out: &[&str]) -> Result<Self, Problem> {
        let mut keys = self.keys.as_object().cloned().unwrap_or_default();
        keys.retain(|key, _| !left_out.contains(&key.as_str()));
        Self::from_stored(keys.into()).map_err(|mut problems| problems.remove(0))
    }

    /// Gives the same definition with its result delivered as a pull request.
    pub fn as_pull_request(&self) -> Result<Self, Problem> {
        let mut keys = self.keys.clone();
        json_patch::merge(&mut keys, &json!({"deliver": {"as": "pull_request"}}));
        Self::from_stored(keys).map_err(|mut problems| problems.remove(0))
    }
}

impl Plan {
    /// Gives the inputs that the run is told, which leaves out params that are hidden or empty.
    pub fn visible_inputs(&self) -> Inputs {
        let is_withheld = |name: &str, value: &str| {
            self.definition.params.iter().any(|param| param.name == name && (param.is_hidden || value.is_empty()))
        };
        self.inputs.clone().into_iter().filter(|(name, value)| !is_withheld(name, value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(payload: Value, given: Value, with: Value) -> Result<Plan, Admission> {
        let definition = Definition::from_json(json!({
            "name": "n", "agent": "claude", "instructions": "Do it.", "effort": "low", "repos": "/repo",
            "inputs": {"tone": "plain"}, "params": {"size": {"hidden": true}, "note": "optional"},
            "concurrency": {"keys": "size-{{ inputs.size }}"},
            "overlays": [
                {"name": "large", "with": {"model": "big", "effort": "max", "time": "2h"},
                 "inputs": {"tone": "careful"}},
                {"when": {"inputs.size": {"in": ["small", "large"]}}, "with": {"model": "small", "base": "next"}},
            ],
            "select_overlays": "{{ inputs.size }}",
            "triggers": {"api": true, "inputs": {"size": "{{ event.size }}", "note": "{{ event.note }}"},
                         "with": {"effort": null, "concurrency": {"keys": "api"}}},
        }))
        .unwrap();
        let trigger = definition.triggers[0].clone();
        let inputs = serde_json::from_value(given).unwrap();
        let with = Overrides::from_json(&with).unwrap();
        definition.plan(&FireParameters {
            trigger: Some(&trigger),
            payload: &payload,
            inputs: &inputs,
            with: &with,
            purpose: Purpose::Task,
        })
    }

    #[test]
    fn overlays_then_the_trigger_then_the_caller_win() {
        let large = plan(json!({"size": "large"}), json!({}), json!({"workdir": "api"})).unwrap();
        let keys = large.definition.keys();
        let config = &large.definition.agent;
        assert_eq!((config.model(), config.effort, &keys["limits"]["run"]["time"]), (Some("big"), None, &json!("2h")));
        assert_eq!(keys["repos"], json!([{"repo": "/repo", "base": "next", "workdir": "api"}]));
        assert_eq!(
            json!(large.definition.concurrency.keys(&Value::Null, &large.inputs)),
            json!([["api", 1], ["size-large", 1]])
        );
        assert_eq!(json!(large.visible_inputs()), json!({"tone": "careful"}));

        let asked = plan(json!({"size": "large"}), json!({"size": "small", "note": "{{ x }}"}), json!({})).unwrap();
        assert_eq!(asked.definition.agent.model(), Some("small"));
        assert_eq!(json!(asked.visible_inputs()), json!({"note": "{{ x }}", "tone": "plain"}));
    }

    #[test]
    fn a_required_input_with_no_value_refuses_the_fire() {
        assert_eq!(plan(json!({}), json!({}), json!({})).err().unwrap().reason, FireReason::MissingInput);
        let no_task = plan(json!({"size": "any"}), json!({}), json!({"instructions": null}));
        assert_eq!(no_task.err().unwrap().reason, FireReason::InvalidOverride);
    }
}
