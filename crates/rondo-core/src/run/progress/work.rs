//! What an agent has left in its workspace, and what it says of that.

use serde::{Deserialize, Serialize};

use crate::{run::Changes, string_enum};

string_enum! {
    /// What an agent says of its own work in `result.json`.
    #[schemars(rename = "Claim")]
    pub enum AgentStatus {
        #[strum(to_string = "done", serialize = "succeeded")]
        Done,
        #[strum(to_string = "nothing_to_do", serialize = "no_action")]
        NothingToDo,
        NeedsInput,
        Failed,
    }
}

/// What the agent has left so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// A digest of the result, which shows whether two attempts left the same.
    pub fingerprint: String,
    pub changes: Changes,
    /// Whether the changes include a list of dependencies, such as `package.json`.
    pub touches_manifests: bool,
    /// Whether there are changes, and the repository's own hooks seem to have made them all.
    pub is_only_by_hooks: bool,
    /// Whether the agent has left work in git that is not in the patch.
    pub has_leftovers: bool,
    /// The repositories to which earlier runs have pushed, and in which this work changes nothing any more.
    pub undone: Vec<String>,
    /// The first of the changed paths that are protected.
    pub protected: Vec<String>,
    /// The label of a secret that the patch holds.
    pub secret: Option<String>,
    /// The number of files that the agent has made for the owner. A write that it has asked for counts as one.
    pub files_made: u64,
    /// Whether the agent has asked for a write on a forge.
    pub has_requests: bool,
    pub claim: Option<AgentStatus>,
    /// Whether `result.json` is there, but cannot be read or has an unknown status.
    pub claim_is_unclear: bool,
    pub summary: Option<String>,
    /// The answers that `result.json` offers to a question.
    pub choices: Vec<String>,
    pub notes: Vec<String>,
}

impl Work {
    pub(super) fn is_empty(&self) -> bool {
        !self.has_own_changes() && self.files_made == 0
    }

    fn has_own_changes(&self) -> bool {
        self.changes.files_changed > 0 && !self.is_only_by_hooks
    }

    /// Whether the agent says that there was nothing to do. A patch outweighs such a claim.
    pub(super) fn is_declared_idle(&self) -> bool {
        self.claim == Some(AgentStatus::NothingToDo) && !self.has_own_changes()
    }
}
