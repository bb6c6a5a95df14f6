//! A run as users see it. The serialised names here are public: they may be added to, never changed.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{LoopId, RunId},
    money::Usd,
    words,
};

words! {
    pub enum RunStatus { Queued, Running, Finished }
}

words! {
    pub enum Outcome { Verified, Unverified, NothingToDo, NeedsInput, Failed, Stopped }
}

words! {
    pub enum Reason {
        ChecksPassed,
        NoChecks,
        NoChange,
        OnlyIf,
        AgentAsked,
        Cancelled,
        ChecksFailed,
        ProtectedPath,
        ReviewRejected,
        NoProgress,
        AgentError,
        SetupFailed,
        Timeout,
        Stalled,
        OverBudget,
        UnpricedModel,
        KeyRejected,
        RateLimited,
        OutOfMemory,
        OutOfDisk,
        TooLarge,
        Interrupted,
        StopUnconfirmed,
        InternalError,
    }
}

words! {
    pub enum ArtifactKind { Summary, Patch, Transcript, File, Review }
}

words! {
    /// What enforces the memory and process limits.
    pub enum Enforcement { Cgroups, Rlimits }
}

pub const PATCH: &str = "changes.patch";
pub const SUMMARY: &str = "summary.md";
pub const TRANSCRIPT: &str = "transcript.log";
pub const REVIEW: &str = "review.md";
pub const RECORD: &str = "run.json";
/// The names that no file of an agent may take.
pub const OWN_NAMES: [&str; 5] = [PATCH, SUMMARY, TRANSCRIPT, REVIEW, RECORD];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    pub id: RunId,
    pub loop_id: LoopId,
    pub loop_name: String,
    pub status: RunStatus,
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    /// The reason in words.
    pub detail: Option<String>,
    /// The agent's own account, which decides nothing.
    pub summary: String,
    pub attempts: u64,
    pub spend: Spend,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub base_commit: Option<String>,
    pub changes: Changes,
    pub checks: Vec<CheckResult>,
    pub review: Option<Review>,
    pub artifacts: Vec<Artifact>,
    pub refused_hosts: Vec<RefusedHost>,
    pub notes: Vec<String>,
    pub limits_enforced_by: Option<Enforcement>,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

/// The commit that a run starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub repo: PathBuf,
    pub commit: String,
}

/// Why a run ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: Reason,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spend {
    /// Unknown once a model with no price has been called.
    pub usd: Option<Usd>,
    pub tokens: u64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub calls: u64,
    /// Whether a reply that was cut off, or gave no usage, is counted at its worst case.
    pub estimated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub files_changed: u64,
    pub insertions: u64,
    pub deletions: u64,
    pub touches_tests: bool,
    /// The first files; `files_changed` counts all.
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub insertions: u64,
    pub deletions: u64,
    pub binary: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    pub passed: bool,
    pub exit_code: i32,
    /// The end of what it printed.
    pub output: String,
}

words! {
    pub enum Judgement { Accept, Revise }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub reviewer: String,
    /// Absent if the reviewer only commented, or failed.
    pub verdict: Option<Judgement>,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub name: String,
    pub kind: ArtifactKind,
    pub bytes: u64,
    pub made_by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedHost {
    /// With its port.
    pub host: String,
    pub count: u64,
}

impl Outcome {
    pub fn is_good(self) -> bool {
        match self {
            Self::Verified | Self::Unverified | Self::NothingToDo => true,
            Self::NeedsInput | Self::Failed | Self::Stopped => false,
        }
    }
}

impl Reason {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::ChecksPassed => Outcome::Verified,
            Self::NoChecks => Outcome::Unverified,
            Self::NoChange | Self::OnlyIf => Outcome::NothingToDo,
            Self::AgentAsked => Outcome::NeedsInput,
            Self::Cancelled => Outcome::Stopped,
            Self::ChecksFailed
            | Self::ProtectedPath
            | Self::ReviewRejected
            | Self::NoProgress
            | Self::AgentError
            | Self::SetupFailed
            | Self::Timeout
            | Self::Stalled
            | Self::OverBudget
            | Self::UnpricedModel
            | Self::KeyRejected
            | Self::RateLimited
            | Self::OutOfMemory
            | Self::OutOfDisk
            | Self::TooLarge
            | Self::Interrupted
            | Self::StopUnconfirmed
            | Self::InternalError => Outcome::Failed,
        }
    }

    pub fn because(self, detail: impl Into<String>) -> Ending {
        Ending { reason: self, detail: detail.into() }
    }
}
