//! Helpers that read and shorten the JSON of an event.

use serde_json::Value;

pub(super) fn issue_or_pull(payload: &Value) -> &Value {
    if payload["issue"].is_object() { &payload["issue"] } else { &payload["pull_request"] }
}

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Removes the tokens that GitHub puts into its description of a private repository, wherever that stands.
pub fn remove_tokens(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_tokens),
        Value::Object(fields) => {
            fields.shift_remove("temp_clone_token");
            fields.values_mut().for_each(remove_tokens);
        }
        _ => {}
    }
}

/// Strips from a forge's JSON the addresses and repeated accounts that make up most of it, for an agent to read. Commit
/// messages go too, since a trusted push can carry anyone's.
pub fn slim(value: &Value) -> Value {
    let is_noise = |key: &str| {
        (key.ends_with("url") && !["html_url", "target_url", "details_url"].contains(&key))
            || ["node_id", "_links", "reactions", "performed_via_github_app", "message"].contains(&key)
    };
    match value {
        Value::Array(items) => items.iter().map(slim).collect(),
        Value::Object(fields) => fields.get("login").or(fields.get("full_name")).cloned().unwrap_or_else(|| {
            let kept = fields.iter().filter(|(key, value)| !is_noise(key) && !value.is_null());
            kept.map(|(key, value)| (key.clone(), slim(value))).collect()
        }),
        other => other.clone(),
    }
}
