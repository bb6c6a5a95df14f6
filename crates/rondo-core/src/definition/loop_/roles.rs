//! Roles, which are saved ways to run an agent.

use std::collections::HashMap;

use serde_json::Value;

use super::Definition;
use crate::{
    definition::{agent::AgentConfig, equipment::Equipment, reader, settings::read_repos, written::RoleKeys},
    problem::Problem,
};

/// The keys that a reviewer does not take from its role, because it works where the agent did.
const NOT_FOR_REVIEWERS: [&str; 2] = ["repos", "environment"];

/// Validates a user's keys for a role, and lists every problem with them.
pub fn check_role(keys: &Value) -> Result<(), Vec<Problem>> {
    reader::read(keys, |role| {
        let table = role.table(RoleKeys::NAMES);
        AgentConfig::read(&table);
        Equipment::read(&table);
        read_repos(&table);
        table.text("instructions");
    })
}

impl Definition {
    /// Gives the definition with its roles' keys filled in. A role's instructions come before the loop's own.
    pub fn with_roles(&self, roles: &HashMap<String, Value>) -> Result<Self, Vec<Problem>> {
        let mut keys = self.keys.clone();
        fill_from_role(&mut keys, roles, &[]).map_err(|problem| vec![problem.at_key("role")])?;
        if let Some(reviewer) = keys.get_mut("reviewer") {
            let filled = fill_from_role(reviewer, roles, &NOT_FOR_REVIEWERS);
            filled.map_err(|problem| vec![problem.at_key("reviewer.role")])?;
        }
        self.amended(keys, Problem::eq)
    }
}

/// Fills in the keys that `table` lacks from the role that it names, if it names one.
fn fill_from_role(table: &mut Value, roles: &HashMap<String, Value>, left_out: &[&str]) -> Result<(), Problem> {
    let Some(name) = table["role"].as_str().map(str::trim) else { return Ok(()) };
    let missing = || Problem::new(format!("there is no role `{name}`"), "save it first");
    let role = roles.get(name).and_then(Value::as_object).ok_or_else(missing)?;
    for (key, value) in role.iter().filter(|(key, _)| !left_out.contains(&key.as_str())) {
        table[key] = match (&table[key], value) {
            (Value::Null, _) => value.clone(),
            (Value::String(own), Value::String(standing)) if key == "instructions" => {
                format!("{standing}\n\n{own}").into()
            }
            (own, _) => own.clone(),
        };
    }
    Ok(())
}
