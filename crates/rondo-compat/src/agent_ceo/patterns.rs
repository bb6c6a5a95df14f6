//! The patterns that a spec can have, and the loop keys that their parameters stand for.

use rondo_core::{identity::access::Denied, string_enum};
use serde::Deserialize;
use serde_json::{Value, json};

string_enum! {
    pub(super) enum Pattern {
        /// The participants work one after another. An observer is optional, and only comments.
        #[strum(serialize = "solo-loop")]
        Solo,
        /// The participants compete, and the observer must accept a tick's work.
        #[strum(serialize = "observed-loop")]
        Observed,
        /// One participant goes on from its last tick with a fresh context, until nothing is left to do.
        #[strum(serialize = "ralph-loop")]
        Ralph,
        /// The participants compete, and a tick's work is kept only if it improves a number.
        #[strum(serialize = "autoresearch-loop")]
        Autoresearch,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Params {
    pub(super) goal: String,
    pub(super) artifact_kind: Option<String>,
    /// The repository to work in, if no participant's role has one.
    repo: Option<String>,
    /// The shell line, or the list of them, that a tick's work must pass.
    checks: Option<Value>,
    reset_context_each_step: Option<bool>,
    /// The shell line that prints the number.
    objective_metric: Option<String>,
    /// Whether a `lower` or a `higher` number is kept.
    keep_rule: Option<String>,
    /// The time for one experiment, as a number of seconds or as a duration with its unit.
    experiment_budget: Option<Value>,
}

impl Pattern {
    pub(super) fn has_rivals(self) -> bool {
        matches!(self, Self::Observed | Self::Autoresearch)
    }
}

impl Params {
    /// Refuses a parameter of another pattern, and the lack of one that this pattern needs.
    pub(super) fn check(&self, pattern: Pattern) -> Result<(), Denied> {
        let refuse = |name: &str, message: String, remedy: &str| {
            Err(Denied::invalid(&format!("spec.pattern_params.{name}"), message, remedy))
        };
        let given = [
            ("reset_context_each_step", Pattern::Ralph, self.reset_context_each_step.is_some()),
            ("objective_metric", Pattern::Autoresearch, self.objective_metric.is_some()),
            ("keep_rule", Pattern::Autoresearch, self.keep_rule.is_some()),
            ("experiment_budget", Pattern::Autoresearch, self.experiment_budget.is_some()),
        ];
        match given.into_iter().find(|(_, owner, is_given)| *is_given && *owner != pattern) {
            Some((name, owner, _)) => refuse(name, format!("only {owner} has it"), "remove it"),
            None if self.reset_context_each_step == Some(false) => {
                refuse("reset_context_each_step", "every tick has a fresh context".into(), "write true, or remove it")
            }
            None if pattern == Pattern::Autoresearch && self.objective_metric.is_none() => {
                refuse("objective_metric", "this pattern needs one".into(), "give a shell line that prints a number")
            }
            None if pattern == Pattern::Autoresearch && self.keep_rule.is_none() => {
                refuse("keep_rule", "this pattern needs one".into(), "write `lower` or `higher`")
            }
            None => Ok(()),
        }
    }

    /// Gives the loop keys that the pattern and its parameters set. Those that they leave alone are null.
    pub(super) fn keys(&self, pattern: Pattern) -> Value {
        let time = self
            .experiment_budget
            .as_ref()
            .map(|time| if time.is_number() { json!(format!("{time}s")) } else { time.clone() });
        json!({
            "instructions": self.goal,
            "repos": self.repo,
            "checks": self.checks,
            "carry": matches!(pattern, Pattern::Ralph | Pattern::Autoresearch).then_some(true),
            "until": (pattern == Pattern::Ralph).then_some(["nothing_to_do"]),
            "metric": self.objective_metric.as_ref().map(|line| json!({"command": line, "better": self.keep_rule})),
            "limits": {"run": time.map(|time| json!({"time": time}))},
        })
    }
}
