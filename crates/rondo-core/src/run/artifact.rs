//! The files that a run leaves, and the names of those that Rondo writes itself. The serialised names are public.

use std::path::Path;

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
/// The folder with a folder for each stage, which holds its summary. A run with one stage has none.
pub const BY_STAGE: &str = "by-stage";
/// The folder with a folder for each candidate, which holds its patch, transcript, summary and files.
pub const BY_CANDIDATE: &str = "by-candidate";
/// The names that no file of an agent may take.
pub const OWN_NAMES: [&str; 11] = [
    PATCH,
    CARRIED,
    SUMMARY,
    TRANSCRIPT,
    REVIEW,
    PULL_REQUEST,
    RECORD,
    LEFT_IN_GIT,
    LFS_OBJECTS,
    BY_STAGE,
    BY_CANDIDATE,
];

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
    /// The name of the stage that made it, unless Rondo did.
    pub stage: Option<String>,
    /// The number of the candidate that made it.
    pub candidate: Option<u64>,
}

impl Artifact {
    /// Describes an artifact that belongs to no stage.
    pub fn new(name: &str, kind: ArtifactKind, bytes: u64, made_by: &str) -> Self {
        Self { name: name.to_owned(), kind, bytes, made_by: made_by.to_owned(), stage: None, candidate: None }
    }

    /// Whether it is in one candidate's folder, and so no part of the run's own result.
    pub fn is_of_a_candidate(&self) -> bool {
        Path::new(&self.name).starts_with(BY_CANDIDATE)
    }

    /// Whether it is a file that the run's agents have left for the owner.
    pub fn is_own_file(&self) -> bool {
        self.kind == ArtifactKind::File && !self.is_of_a_candidate()
    }
}
