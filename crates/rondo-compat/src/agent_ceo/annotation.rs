//! The fields of a spec that only describe a loop. They are stored with the loop, so that answers can repeat them.

use rondo_core::loops::Loop;
use serde::{Deserialize, Serialize};

/// The name under which a loop stores this adapter's annotation.
pub(super) const ANNOTATION: &str = "agent_ceo";

/// This is stored as JSON, so its serialised names must stay.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Annotation {
    pub(super) card_id: Option<String>,
    pub(super) pattern_id: Option<String>,
    pub(super) artifact_kind: Option<String>,
    /// The `member_id` of the participant.
    pub(super) participant: Option<String>,
    /// The `member_id` of the observer.
    pub(super) observer: Option<String>,
}

/// Reads a loop's annotation, which is empty if the loop was made through another API.
pub(super) fn annotation(loop_: &Loop) -> Annotation {
    let stored = loop_.state.annotations.get(ANNOTATION);
    stored.and_then(|stored| Annotation::deserialize(stored).ok()).unwrap_or_default()
}
