//! A try of a loop on a server: a run of its setup and its checks, with no agent and no model.

use serde_json::{Map, Value, json};

use super::Definition;
use crate::{problem::Problem, text};

/// The command that stands in for the agent.
const NO_AGENT: &str = "true # A try runs no agent.";
/// The keys that decide how the setup and the checks go.
#[rustfmt::skip]
const TRIED_KEYS: [&str; 12] = [
    "repos", "workdir", "inputs", "setup", "checks", "network", "environment", "snapshot", "secrets", "forks", "layout", "runs_on",
];

impl Definition {
    /// Gives the definition of a try, which has no trigger, delivers nothing and tells nobody. The loop's roles must
    /// have been filled in. `suffix` keeps the name apart from that of any other loop.
    pub fn for_a_try(&self, suffix: &str) -> Result<Self, Vec<Problem>> {
        let tried = TRIED_KEYS.into_iter().filter_map(|key| Some((key.to_owned(), self.keys.get(key)?.clone())));
        let mut keys = Value::from(tried.collect::<Map<_, _>>());
        keys["name"] = format!("try-{suffix}").into();
        keys["label"] = format!("Try of {}", text::one_line(self.label(), 80)).into();
        keys["command"] = NO_AGENT.into();
        keys["limits"] = json!({"run": self.keys["limits"]["run"].as_object().cloned().unwrap_or_default()});
        keys["limits"]["run"]["attempts"] = 1.into();
        Self::from_json(keys)
    }

    pub fn is_a_try(&self) -> bool {
        self.agent.command.as_deref() == Some(NO_AGENT)
    }
}
