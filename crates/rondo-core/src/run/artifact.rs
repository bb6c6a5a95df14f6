//! The files that a run leaves, and the names of those that Rondo writes itself. The serialised names are public.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::string_enum;

/// The artifact that holds the run's own changes.
pub const PATCH: &str = "changes.patch";
/// The artifact that holds the changes of all runs so far, for a loop with `carry`.
pub const CARRIED: &str = "carried.patch";
pub const SUMMARY: &str = "summary.md";
pub const TRANSCRIPT: &str = "transcript.log";
pub const REVIEW: &str = "review.md";
pub const PULL_REQUEST: &str = "pull-request.txt";
pub const RECORD: &str = "run.json";
/// The folder of the patches of work that the agent left in git, but not in the workspace's files.
pub const LEFT_IN_GIT: &str = "left-in-git";
/// The folder of the files that the patch holds as pointers of Git LFS. Each is named after its SHA-256.
pub const LFS_OBJECTS: &str = "lfs-objects";
/// The names that no file of an agent may take.
pub const OWN_NAMES: [&str; 9] =
    [PATCH, CARRIED, SUMMARY, TRANSCRIPT, REVIEW, PULL_REQUEST, RECORD, LEFT_IN_GIT, LFS_OBJECTS];

string_enum! {
    pub enum ArtifactKind { Summary, Patch, Transcript, File, Review, PullRequest }
}

/// A file that a run has left, which can be downloaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub name: String,
    pub kind: ArtifactKind,
    pub bytes: u64,
    pub made_by: String,
}
