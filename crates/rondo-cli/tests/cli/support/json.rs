//! Reads several values of a JSON answer at once, so that one assertion compares them all.

use serde_json::Value;

/// Gives the values at some paths, such as `status runs.0.id`, as an array. A missing value is null.
pub fn pick(value: &Value, paths: &str) -> Value {
    paths.split(' ').map(|path| value.pointer(&format!("/{}", path.replace('.', "/"))).cloned()).collect()
}
