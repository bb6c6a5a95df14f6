//! The `with` key of a trigger, an overlay or a call: keys that replace the loop's for one run.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    definition::{
        agent::Agent,
        equipment::SkillRef,
        names::{branch_name, inner_folder, model_name, plain_name},
        ranges::positive_time,
        reader::{self, Table},
        settings::Concurrency,
        written::{Effort, OverrideKeys},
    },
    problem::Problem,
};

/// The keys of a `with`. A value replaces the loop's, and null removes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Overrides(Map<String, Value>);

impl Overrides {
    /// Validates a caller's `with`, and lists every problem with it.
    pub fn from_json(keys: &Value) -> Result<Self, Vec<Problem>> {
        reader::read(&json!({"with": keys}), |root| Self::read(&root.table(&["with"])))
    }

    /// Checks each value on its own, and keeps the JSON, which is read again once it is merged into a loop's keys.
    pub(crate) fn read(parent: &Table<'_>) -> Self {
        let table = parent.table("with", OverrideKeys::NAMES);
        table.get("agent").as_ref().and_then(Agent::read);
        table.checked_text("model", model_name);
        table.word::<Effort>("effort");
        table.text("instructions");
        table.get("skill").as_ref().and_then(SkillRef::read);
        table.checked_text("environment", plain_name);
        table.checked_text("snapshot", plain_name);
        positive_time(&table, "time");
        table.checked_text("base", branch_name);
        table.parse("workdir", inner_folder);
        Concurrency::read(&table);
        let mut keys = parent.get("with").and_then(|with| with.value.as_object().cloned()).unwrap_or_default();
        // An unknown key in a stored `with` has no effect, like any other unknown key that is stored.
        keys.retain(|key, _| OverrideKeys::NAMES.contains(&key.as_str()));
        Self(keys)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Merges these keys into a loop's. `base` and `workdir` go to the first repository, and concurrency keys are added
    /// to the loop's.
    pub fn apply(&self, keys: &mut Value) -> Result<(), Problem> {
        for (key, value) in &self.0 {
            match key.as_str() {
                "time" => json_patch::merge(keys, &json!({"limits": {"run": {"time": value}}})),
                "workdir" if keys["repos"].is_null() && keys.get(key).is_some() => keys[key] = value.clone(),
                "base" | "workdir" => {
                    let mut repos = as_list(&keys["repos"]);
                    match repos.first_mut() {
                        Some(first) if first.is_object() => first[key] = value.clone(),
                        Some(first) => *first = json!({"repo": first, key: value}),
                        None if value.is_null() => {}
                        None => return Err(Problem::new("the loop has no repository", "add `repos`").at_key(key)),
                    }
                    keys["repos"] = repos.into();
                }
                "concurrency" if value.is_object() => {
                    let both = [as_list(&keys[key]["keys"]), as_list(&value["keys"])].concat();
                    json_patch::merge(keys, &json!({key: value}));
                    keys[key]["keys"] = both.into();
                }
                _ => keys[key] = value.clone(),
            }
        }
        Ok(())
    }
}

/// Gives the items of a key that takes a list, or a lone value.
pub fn as_list(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.clone(),
        lone => vec![lone.clone()],
    }
}
