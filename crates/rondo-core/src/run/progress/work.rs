//! What an agent has left in its workspace, and what it says of that.

use std::collections::BTreeMap;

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
    /// Shows whether two attempts left the same: a line with the id of the result's tree, if any file was touched, and
    /// then a digest of the outputs.
    pub fingerprint: String,
    /// A digest of the patch and of each file, by the name of its artifact. Only a run with several stages has them.
    #[serde(skip)]
    pub digests: BTreeMap<String, String>,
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

    /// Whether the patch is another than that of the work with this fingerprint.
    pub(super) fn has_changed_since(&self, fingerprint: &str) -> bool {
        self.has_own_changes() && self.fingerprint.lines().next() != fingerprint.lines().next()
    }

    /// Whether the work holds anything that the work with this fingerprint did not.
    pub(super) fn has_grown_since(&self, fingerprint: &str) -> bool {
        let has_other_files = self.files_made > 0 && self.fingerprint.lines().last() != fingerprint.lines().last();
        self.has_changed_since(fingerprint) || has_other_files || self.has_requests
    }

    /// Whether the agent says that there was nothing to do. A patch outweighs such a claim.
    pub(super) fn is_declared_idle(&self) -> bool {
        self.claim == Some(AgentStatus::NothingToDo) && !self.has_own_changes()
    }
}
