//! When a loop's runs may overlap.

use std::time::Duration;

use serde_json::Value;

use super::{
    is_word,
    limits::at_least_one,
    reader::{Field, Table},
};
use crate::{problem::Problem, text, units, words};

const LONGEST_VALUE: usize = 200;

words! {
    /// What a fire does when its key is busy.
    pub enum Mode { Queue, Join, Skip, SkipIfWaiting, Replace, Allow }
}

#[derive(Clone, Debug)]
pub struct Concurrency {
    pub mode: Option<Mode>,
    pub debounce: Duration,
    /// Each template with its limit. With none, the loop is its own key, with a limit of one.
    keys: Vec<(String, u64)>,
}

impl Concurrency {
    pub(super) fn read(root: &Table<'_>) -> Self {
        let table = root.table("concurrency", &["keys", "debounce", "mode"]);
        let template = |text: &str| fill(text, &Value::Null).map(|_| text.to_owned());
        let key = |field: &Field<'_>| {
            if !field.value.is_object() {
                return Some((field.parse(template)?, 1));
            }
            let table = field.table(&["key", "limit"]);
            Some((table.require("key")?.parse(template)?, table.parse("limit", at_least_one).unwrap_or(1)))
        };
        let debounce = table.parse("debounce", units::duration).unwrap_or_default();
        Self { mode: table.word("mode"), debounce, keys: table.list("keys", key) }
    }

    /// The keys of a fire with this payload, in order, each with its lowest limit.
    pub fn keys(&self, payload: &Value) -> Vec<(String, u64)> {
        let mut keys: Vec<_> =
            self.keys.iter().filter_map(|(template, limit)| Some((fill(template, payload).ok()?, *limit))).collect();
        keys.sort();
        keys.dedup_by(|later, first| later.0 == first.0);
        keys
    }
}

/// Replaces each `{{ event.a.b }}`. What the payload lacks is empty.
fn fill(template: &str, payload: &Value) -> Result<String, Problem> {
    let invalid =
        || Problem::new(format!("`{template}` is not a key"), "write up to 200 bytes, like deploy-{{ event.branch }}");
    let mut parts = template.split("{{");
    let mut key = parts.next().filter(|_| template.len() <= LONGEST_VALUE).ok_or_else(invalid)?.to_owned();
    for part in parts {
        let (name, rest) = part.split_once("}}").ok_or_else(invalid)?;
        let path = name.trim().strip_prefix("event.").filter(|path| is_word(path, "._-")).ok_or_else(invalid)?;
        let value = match payload.pointer(&format!("/{}", path.replace('.', "/"))) {
            None | Some(Value::Null) => String::new(),
            Some(value) => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
        };
        key += &(text::one_line(&value, LONGEST_VALUE) + rest);
    }
    Ok(text::head(&key, 5 * LONGEST_VALUE))
}
