//! The annotation in which a loop or an environment stores what only PostHog's API shows.

use rondo_core::loops::Loop;
use serde_json::Value;

/// The name under which the annotation is stored.
pub(super) const ANNOTATION: &str = "posthog";

/// Gives a loop's annotation, which is null if this API has never written the loop.
pub(super) fn loop_annotation(loop_: &Loop) -> &Value {
    loop_.state.annotations.get(ANNOTATION).unwrap_or(&Value::Null)
}
