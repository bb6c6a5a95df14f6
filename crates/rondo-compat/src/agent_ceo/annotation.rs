//! The fields of a spec that only describe a loop. They are stored with the loop, so that answers can repeat them.

use rondo_core::{definition::slug, loops::Loop, run::Artifact};
use serde::{Deserialize, Serialize};

/// The name under which a loop stores this adapter's annotation.
pub(super) const ANNOTATION: &str = "agent_ceo";

/// This is stored as JSON, so its serialised names must stay.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Annotation {
    pub(super) card_id: Option<String>,
    pub(super) pattern_id: Option<String>,
    pub(super) artifact_kind: Option<String>,
    /// The `member_id` of the participant, or of the first of several.
    pub(super) participant: Option<String>,
    /// The `member_id` of each of the others, in order.
    #[serde(default)]
    pub(super) other_participants: Vec<String>,
    /// The `member_id` of the observer.
    pub(super) observer: Option<String>,
}

impl Annotation {
    /// Gives the `member_id` of the participant whose stage or candidate has made an artifact.
    pub(super) fn member_of(&self, artifact: &Artifact) -> Option<&String> {
        let mut members = (1..).zip(self.participant.iter().chain(&self.other_participants));
        let has_made_it = |(number, member): &(u64, &String)| match artifact.candidate {
            Some(candidate) => candidate == *number,
            None => artifact.stage.as_ref().is_some_and(|stage| *stage == slug(member)),
        };
        members.find(has_made_it).map(|(_, member)| member).or(self.participant.as_ref())
    }
}

/// Reads a loop's annotation, which is empty if the loop was made through another API.
pub(super) fn annotation(loop_: &Loop) -> Annotation {
    let stored = loop_.state.annotations.get(ANNOTATION);
    stored.and_then(|stored| Annotation::deserialize(stored).ok()).unwrap_or_default()
}
