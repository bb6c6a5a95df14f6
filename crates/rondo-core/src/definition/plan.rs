//! What one fire makes of a definition: its trigger, its inputs, and the keys that its run is frozen with.

use serde_json::Value;

use super::{Accounts, Definition, Overrides, Trigger, inputs};
use crate::{
    admission::{Admission, FireReason},
    events::{self, Facts},
    problem::Problem,
    template::Inputs,
};

pub struct Cause<'a> {
    pub trigger: Option<&'a Trigger>,
    pub payload: &'a Value,
    /// The caller's own, which come before all others.
    pub inputs: &'a Inputs,
    pub with: &'a Overrides,
    /// It mends a pull request, so what decided that there was work has been settled.
    pub is_follow_up: bool,
}

pub struct Plan {
    pub definition: Definition,
    pub inputs: Inputs,
}

/// How the definition of a run differs from its loop's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variation {
    overrides: Vec<Overrides>,
    is_follow_up: bool,
}

impl Definition {
    /// Of the triggers that wait for an event, the place of the first that it passes. If it passes none, the nearest,
    /// and why not.
    pub fn hear(
        &self,
        name: &str,
        payload: &Value,
        facts: &Facts,
        accounts: &Accounts,
    ) -> Option<(usize, Option<Admission>)> {
        let matching = events::patterns_of(name);
        let payload = accounts.beside(payload);
        let waits = |trigger: &Trigger| {
            trigger.patterns().iter().any(|pattern| matching.contains(pattern))
                && trigger.repos(self, name).contains(&facts.repo)
        };
        let miss = |trigger| accounts.refusal(self, Some(trigger)).or_else(|| trigger.miss(&payload, facts));
        let judged = self.triggers.iter().enumerate().filter(|(_, it)| waits(it)).map(|(index, it)| (index, miss(it)));
        judged.min_by_key(|(_, miss)| miss.as_ref().map(|miss| miss.reason == FireReason::Filtered))
    }

    pub fn plan(self, cause: &Cause<'_>) -> Result<Plan, Admission> {
        let (inputs, variation) = self.choose(cause)?;
        Ok(Plan { definition: self.varied(&variation)?, inputs })
    }

    /// Each of these wins over those before it: the loop, its overlays, the trigger, the caller.
    pub(crate) fn choose(
        &self,
        Cause { trigger, payload, inputs: given, with, is_follow_up }: &Cause<'_>,
    ) -> Result<(Inputs, Variation), Admission> {
        let mut own = inputs::fill(trigger.iter().flat_map(|trigger| &trigger.inputs), payload);
        own.extend((*given).clone());
        let mut inputs = inputs::fill(self.inputs.iter(), payload);
        inputs.extend(own.clone());

        let overlays = self.overlays.chosen(&inputs);
        inputs
            .extend(inputs::fill(overlays.iter().flat_map(|overlay| &overlay.inputs), payload).into_iter().chain(own));
        for param in &self.params {
            let is_empty = inputs.get(&param.name).is_none_or(String::is_empty);
            if is_empty && !param.is_optional && !is_follow_up {
                let problem =
                    Problem::new(format!("the input `{}` has no value", param.name), "give it one in `inputs`");
                return Err(Admission::refusal(FireReason::MissingInput, &problem));
            }
        }
        let overrides = overlays.iter().map(|overlay| &overlay.with).chain(trigger.map(|trigger| &trigger.with));
        Ok((inputs, Variation { overrides: overrides.chain([*with]).cloned().collect(), is_follow_up: *is_follow_up }))
    }

    pub(crate) fn varied(self, Variation { overrides, is_follow_up }: &Variation) -> Result<Self, Admission> {
        let varied =
            self.overridden(overrides.iter()).and_then(|it| if *is_follow_up { it.for_follow_up() } else { Ok(it) });
        varied.map_err(|problem| Admission::refusal(FireReason::InvalidOverride, &problem))
    }

    fn for_follow_up(self) -> Result<Self, Problem> {
        let mut keys = self.keys.as_object().cloned().unwrap_or_default();
        keys.retain(|key, _| !["only_if", "metric", "concurrency"].contains(&key.as_str()));
        Self::from_json(keys.into()).map_err(|mut problems| problems.remove(0))
    }
}

impl Plan {
    /// Without those that are hidden, and those that are optional and empty.
    pub fn told_inputs(&self) -> Inputs {
        let is_withheld = |name: &str, value: &str| {
            self.definition.params.iter().any(|param| param.name == name && (param.is_hidden || value.is_empty()))
        };
        self.inputs.clone().into_iter().filter(|(name, value)| !is_withheld(name, value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(payload: Value, given: Value, with: Value) -> Result<Plan, Admission> {
        let definition = Definition::from_json(json!({
            "name": "n", "agent": "claude", "instructions": "Do it.", "effort": "low", "repos": "/repo",
            "inputs": {"tone": "plain"}, "params": {"size": {"hidden": true}, "note": "optional"},
            "concurrency": {"keys": "size-{{ inputs.size }}"},
            "overlays": [
                {"name": "large", "with": {"model": "big", "effort": "max", "time": "2h"}, "inputs": {"tone": "careful"}},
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
        definition.plan(&Cause {
            trigger: Some(&trigger),
            payload: &payload,
            inputs: &inputs,
            with: &with,
            is_follow_up: false,
        })
    }

    #[test]
    fn overlays_then_the_trigger_then_the_caller_win() {
        let large = plan(json!({"size": "large"}), json!({}), json!({"workdir": "api"})).unwrap();
        let keys = large.definition.keys();
        let worker = &large.definition.worker;
        assert_eq!((worker.model(), worker.effort, &keys["limits"]["run"]["time"]), (Some("big"), None, &json!("2h")));
        assert_eq!(keys["repos"], json!([{"repo": "/repo", "base": "next", "workdir": "api"}]));
        assert_eq!(
            json!(large.definition.concurrency.keys(&Value::Null, &large.inputs)),
            json!([["api", 1], ["size-large", 1]])
        );
        assert_eq!(json!(large.told_inputs()), json!({"tone": "careful"}));

        let asked = plan(json!({"size": "large"}), json!({"size": "small", "note": "{{ x }}"}), json!({})).unwrap();
        assert_eq!(asked.definition.worker.model(), Some("small"));
        assert_eq!(json!(asked.told_inputs()), json!({"note": "{{ x }}", "tone": "plain"}));
    }

    #[test]
    fn a_required_input_with_no_value_refuses_the_fire() {
        assert_eq!(plan(json!({}), json!({}), json!({})).err().unwrap().reason, FireReason::MissingInput);
        let no_task = plan(json!({"size": "any"}), json!({}), json!({"instructions": null}));
        assert_eq!(no_task.err().unwrap().reason, FireReason::InvalidOverride);
    }
}
