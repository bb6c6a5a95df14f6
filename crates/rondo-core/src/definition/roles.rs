//! Roles, which are saved ways to run an agent, and the reviewer.

use std::{cell::RefCell, collections::HashMap};

use serde_json::Value;

use super::{
    Definition, Worker,
    reader::{Field, Table},
};
use crate::problem::Problem;

const ROLE_KEYS: [&str; 5] = ["agent", "command", "model", "effort", "instructions"];

/// A second agent, which judges the result and cannot change it.
#[derive(Clone, Debug)]
pub struct Reviewer {
    pub worker: Worker,
    pub instructions: String,
    pub required: bool,
}

impl Reviewer {
    pub(super) fn read(root: &Table<'_>) -> Option<Self> {
        let table = root.get("reviewer")?.table(&[&ROLE_KEYS[..], &["protocol", "role", "required"]].concat());
        let (instructions, required) =
            (table.text("instructions").unwrap_or_default(), table.flag("required") == Some(true));
        Some(Self { worker: Worker::read(&table), instructions, required })
    }
}

pub fn check_role(keys: &Value) -> Result<(), Vec<Problem>> {
    let problems = RefCell::default();
    let table = Field::root(keys, &problems).table(&ROLE_KEYS);
    Worker::read(&table);
    table.text("instructions");
    Some(problems.into_inner()).filter(|problems: &Vec<_>| !problems.is_empty()).map_or(Ok(()), Err)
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
            for (key, value) in roles.get(name).and_then(Value::as_object).ok_or_else(missing)? {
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
