//! Small helpers for reading and building loops as JSON.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

pub(crate) type Object = Map<String, Value>;

/// Gives the text of a string, and empty text for any other value.
pub(crate) fn str_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Gives the items of a list, and none for any other value.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Copies the fields of a mapping, and gives none for any other value.
pub(crate) fn object(value: &Value) -> Object {
    value.as_object().cloned().unwrap_or_default()
}

/// Turns empty text, an empty list or an empty mapping into null.
pub(crate) fn null_if_empty(value: impl Into<Value>) -> Value {
    match value.into() {
        Value::String(text) if text.is_empty() => Value::Null,
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Object(fields) if fields.is_empty() => Value::Null,
        value => value,
    }
}

/// Removes the top-level fields that are null.
pub(crate) fn without_nulls(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    value
}

/// Gives the JSON merge patch that turns `before` into `after`.
pub(crate) fn merge_patch(before: &Value, after: &Value) -> Object {
    let old = object(before);
    let new = object(after);
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| before[key] != **value).map(|(key, value)| {
        let are_mappings = value.is_object() && before[key].is_object();
        (key.clone(), if are_mappings { merge_patch(&before[key], value).into() } else { value.clone() })
    });
    removed.chain(changed).collect()
}

/// Makes a stable UUID for something that has one in the other product, but only a name or a number in Rondo.
pub(crate) fn derived_id(from: &str) -> Uuid {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&Sha256::digest(from)[..16]);
    Builder::from_custom_bytes(bytes).into_uuid()
}
