//! The annotation in which a loop stores what only Tessl's API shows.

use rondo_core::loops::Loop;
use serde_json::Value;

/// The name under which the annotation is stored.
pub(super) const ANNOTATION: &str = "tessl";

/// Gives a loop's annotation, which is null if it has none.
pub(super) fn loop_annotation(loop_: &Loop) -> &Value {
    loop_.state.annotations.get(ANNOTATION).unwrap_or(&Value::Null)
}
