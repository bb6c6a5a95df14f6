//! Roles, which are saved ways to run an agent.

use std::collections::HashMap;

use serde_json::Value;

use super::Definition;
use crate::{
    definition::{agent::AgentConfig, equipment::Equipment, reader, settings::read_repos, written::RoleKeys},
    problem::Problem,
};

/// The keys of a role that hold for a whole run. A loop that lacks one takes it from those of its roles that have
/// it, but never from the reviewer's, since that works where the agents did.
const OF_THE_WHOLE_RUN: [&str; 2] = ["repos", "environment"];
const REVIEWER: &str = "reviewer";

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
    /// Lists the roles that the loop names, each after the path of the key that names it.
    pub fn named_roles(&self) -> Vec<(String, String)> {
        let named = |table: AgentTable| Some((table.role_key(), table.role(&self.keys)?.to_owned()));
        agent_tables(&self.keys).into_iter().filter_map(named).collect()
    }

    /// Gives the definition with its roles' keys filled in. A role's instructions come before those beside its name.
    pub fn with_roles(&self, roles: &HashMap<String, Value>) -> Result<Self, Vec<Problem>> {
        let mut keys = self.keys.clone();
        for table in agent_tables(&self.keys) {
            let Some(name) = table.role(&self.keys) else { continue };
            let missing =
                || vec![Problem::new(format!("there is no role `{name}`"), "save it first").at_key(table.role_key())];
            for (key, value) in roles.get(name).and_then(Value::as_object).ok_or_else(missing)? {
                let pointer = match OF_THE_WHOLE_RUN.contains(&key.as_str()) {
                    true if table.path == REVIEWER => continue,
                    true if self.keys[key].is_null() && !keys[key].is_null() && keys[key] != *value => {
                        let message = format!("its `{key}` is not that of an earlier role, and a run has only one");
                        let remedy = format!("give the loop `{key}` of its own, or the roles the same");
                        return Err(vec![Problem::new(message, remedy).at_key(table.role_key())]);
                    }
                    true => "",
                    false => &table.pointer,
                };
                keys.pointer_mut(pointer).into_iter().for_each(|target| fill_in(target, key, value));
            }
        }
        self.amended(keys, Problem::eq)
    }
}

/// A table of a loop that has agent keys: the loop itself, a stage, a candidate or the reviewer.
#[derive(Clone, Default)]
struct AgentTable {
    /// The table's path as problems name it.
    path: String,
    pointer: String,
}

impl AgentTable {
    fn role<'a>(&self, keys: &'a Value) -> Option<&'a str> {
        keys.pointer(&self.pointer)?["role"].as_str().map(str::trim)
    }

    fn role_key(&self) -> String {
        reader::child_path(&self.path, "role")
    }

    /// Lists the tables under one of this table's keys, which may hold a list or a lone table.
    fn children(&self, key: &str, keys: &Value) -> Vec<Self> {
        let path = reader::child_path(&self.path, key);
        let pointer = format!("{}/{key}", self.pointer);
        match keys.pointer(&pointer) {
            Some(Value::Array(items)) => (0..items.len())
                .map(|index| Self { path: format!("{path}[{index}]"), pointer: format!("{pointer}/{index}") })
                .collect(),
            Some(Value::Object(_)) => vec![Self { path, pointer }],
            _ => Vec::new(),
        }
    }
}

fn agent_tables(keys: &Value) -> Vec<AgentTable> {
    let root = AgentTable::default();
    let with_candidates = |table: AgentTable| [vec![table.clone()], table.children("candidates", keys)].concat();
    let working = [root.clone()].into_iter().chain(root.children("stages", keys)).flat_map(with_candidates);
    working.chain(root.children(REVIEWER, keys)).collect()
}

/// Gives a table one of its role's keys, unless it has that key itself.
fn fill_in(table: &mut Value, key: &str, value: &Value) {
    table[key] = match (&table[key], value) {
        (Value::Null, _) => value.clone(),
        (Value::String(own), Value::String(standing)) if key == "instructions" => format!("{standing}\n\n{own}").into(),
        (own, _) => own.clone(),
    };
}
