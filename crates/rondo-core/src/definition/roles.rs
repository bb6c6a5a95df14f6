//! Roles, which are saved ways to run an agent, and the reviewer.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    Definition, Equipment, Worker,
    reader::{self, Table},
    repos,
};
use crate::problem::Problem;

const ROLE_KEYS: [&str; 6] = ["agent", "command", "protocol", "model", "effort", "instructions"];
/// A reviewer works where the agent did, so it takes none of these from its role.
const LOOP_DEFAULTS: [&str; 2] = ["repos", "environment"];

/// A second agent, which judges the result and cannot change it.
#[derive(Clone, Debug)]
pub struct Reviewer {
    pub worker: Worker,
    pub instructions: String,
    pub required: bool,
}

impl Reviewer {
    pub(super) fn read(root: &Table<'_>) -> Option<Self> {
        let table = root.get("reviewer")?.table(&[&ROLE_KEYS[..], &["role", "required"]].concat());
        let instructions = table.text("instructions").unwrap_or_default();
        let required = table.flag("required") == Some(true);
        Some(Self { worker: Worker::read(&table), instructions, required })
    }
}

pub fn check_role(keys: &Value) -> Result<(), Vec<Problem>> {
    reader::read(keys, |role| {
        let table = role.table(&[&ROLE_KEYS[..], &LOOP_DEFAULTS].concat());
        (Worker::read(&table), Equipment::read(&table), repos::read(&table), table.text("instructions"))
    })
    .map(drop)
}

impl Definition {
    /// The agent that does the work, then the reviewer if there is one.
    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        [&self.worker].into_iter().chain(self.reviewer.iter().map(|reviewer| &reviewer.worker))
    }

    /// The definition with its roles' keys filled in. A role's instructions come before the loop's own.
    pub fn with_roles(&self, roles: &HashMap<String, Value>) -> Result<Self, Vec<Problem>> {
        let mut keys = self.keys.clone();
        for (pointer, key) in [("", "role"), ("/reviewer", "reviewer.role")] {
            let Some(table) = keys.pointer_mut(pointer) else { continue };
            let Some(name) = table["role"].as_str().map(str::trim) else { continue };
            let missing = || vec![Problem::new(format!("there is no role `{name}`"), "save it first").at_key(key)];
            let role = roles.get(name).and_then(Value::as_object).ok_or_else(missing)?;
            for (key, value) in
                role.iter().filter(|(key, _)| pointer.is_empty() || !LOOP_DEFAULTS.contains(&key.as_str()))
            {
                table[key] = match (&table[key], value) {
                    (Value::Null, _) => value.clone(),
                    (Value::String(own), Value::String(standing)) if key == "instructions" => {
                        format!("{standing}\n\n{own}").into()
                    }
                    (own, _) => own.clone(),
                };
            }
        }
        Self::from_json(keys)
    }
}
