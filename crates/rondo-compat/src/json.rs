//! Small helpers for loops as JSON.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

pub(crate) type Object = Map<String, Value>;

pub(crate) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn object(value: &Value) -> Object {
    value.as_object().cloned().unwrap_or_default()
}

/// Null for empty text, an empty list or an empty mapping.
pub(crate) fn unless_empty(value: impl Into<Value>) -> Value {
    match value.into() {
        Value::String(text) if text.is_empty() => Value::Null,
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Object(fields) if fields.is_empty() => Value::Null,
        value => value,
    }
}

/// Without the keys at its top that are null.
pub(crate) fn present(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    value
}

/// The merge patch that turns the one into the other.
pub(crate) fn difference(before: &Value, after: &Value) -> Object {
    let old = object(before);
    let new = object(after);
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| before[key] != **value).map(|(key, value)| {
        let are_mappings = value.is_object() && before[key].is_object();
        (key.clone(), if are_mappings { difference(&before[key], value).into() } else { value.clone() })
    });
    removed.chain(changed).collect()
}

/// For what has a UUID in the other product, and only a name or number in Rondo.
pub(crate) fn derived_id(from: &str) -> Uuid {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&Sha256::digest(from)[..16]);
    Builder::from_custom_bytes(bytes).into_uuid()
}
