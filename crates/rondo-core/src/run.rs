//! A run as users see it. The serialised names here are public: they may be added to, never changed.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::park::Park;
use crate::{
    admission::Source,
    delivery::{Delivery, Part, Request},
    evidence::{Evidence, OnBase},
    ids::{LoopId, RunId},
    money::Usd,
    template::Inputs,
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
        MergeUnchecked,
        NoChange,
        OnlyIf,
        TargetReached,
        AlreadyOffered,
        AgentAsked,
        Cancelled,
        ChecksFailed,
        ProtectedPath,
        SecretInPatch,
        ReviewRejected,
        NoImprovement,
        NoProgress,
        AgentError,
        SetupFailed,
        ConnectorUnreachable,
        Timeout,
        Stalled,
        OverBudget,
        UnpricedModel,
        KeyRejected,
        RateLimited,
        OutOfMemory,
        OutOfDisk,
        TooLarge,
        Undelivered,
        ForgeUnavailable,
        Interrupted,
        StopUnconfirmed,
        InternalError,
    }
}

words! {
    pub enum ArtifactKind { Summary, Patch, Transcript, File, Review, PullRequest }
}

words! {
    /// What enforces the memory and process limits.
    pub enum Enforcement { Cgroups, Rlimits }
}

/// The detail of such a run's ending.
pub const REPLACED: &str = "a later fire replaced the run";

pub const PATCH: &str = "changes.patch";
pub const CARRIED: &str = "carried.patch";
pub const SUMMARY: &str = "summary.md";
pub const TRANSCRIPT: &str = "transcript.log";
pub const REVIEW: &str = "review.md";
pub const PULL_REQUEST: &str = "pull-request.txt";
pub const RECORD: &str = "run.json";
/// The folder of the patches of work that the agent left in git, but not in the workspace's files.
pub const LEFT_IN_GIT: &str = "left-in-git";
/// The names that no file of an agent may take.
pub const OWN_NAMES: [&str; 8] = [PATCH, CARRIED, SUMMARY, TRANSCRIPT, REVIEW, PULL_REQUEST, RECORD, LEFT_IN_GIT];

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Run {
    pub id: RunId,
    pub loop_id: LoopId,
    pub loop_name: String,
    /// Of the fire that made it.
    pub source: Option<Source>,
    pub trigger: Option<String>,
    pub status: RunStatus,
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    /// The reason in words.
    pub detail: Option<String>,
    /// The agent's own account, which decides nothing.
    pub summary: String,
    pub inputs: Inputs,
    pub attempts: u64,
    pub spend: Spend,
    pub agent: Option<String>,
    /// Exactly what the run was given: its agent, tools and skills.
    pub equipment: Vec<Used>,
    pub model: Option<String>,
    pub base_commit: Option<String>,
    pub changes: Changes,
    pub checks: Vec<CheckResult>,
    pub evidence: Evidence,
    pub metric: Option<Measurement>,
    pub review: Option<Review>,
    pub requests: Vec<Request>,
    pub deliveries: Vec<Delivery>,
    pub artifacts: Vec<Artifact>,
    pub refused_hosts: Vec<RefusedHost>,
    pub notes: Vec<String>,
    /// What the agent asked a person to look at.
    pub attention: Vec<String>,
    /// Set while the run waits for a provider or a forge.
    pub awaits: Option<Park>,
    pub limits_enforced_by: Option<Enforcement>,
    /// The last that took it up, where there are workers.
    pub worker: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// When it left the queue.
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
}

words! {
    pub enum UsedKind { Agent, Reviewer, Tool, Skill }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Used {
    pub kind: UsedKind,
    pub name: String,
    /// With its version, commit or digest.
    pub source: String,
}

/// The commit that a run starts from. For several repositories it is one of Rondo's own, with a folder for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Base {
    /// A folder of the host, or else only the name of the mirror.
    pub repo: PathBuf,
    pub commit: String,
    /// For a commit that `carry` made: the repository's own commit that it builds on.
    pub origin: Option<String>,
    /// Empty for a run that is to push nothing, and has one repository on the host.
    pub parts: Vec<Part>,
    /// Where commands start, from the top of the workspace.
    pub workdir: String,
    /// The branch that the commit is the tip of, if it is one's.
    pub branch: Option<String>,
    /// The other branch that the work is meant for, such as a pull request's target.
    pub target: Option<Branch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub commit: String,
}

/// Why a run ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: Reason,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Spend {
    /// Unknown once a model with no price has been called.
    pub usd: Option<Usd>,
    /// The part of `usd` that no provider reported, or that rests on a stand-in for a price.
    pub estimated_usd: Usd,
    pub tokens: u64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub calls: u64,
    /// Whether any of the dollars or tokens are an estimate.
    pub estimated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub files_changed: u64,
    pub insertions: u64,
    pub deletions: u64,
    pub touches_tests: bool,
    /// The first files; `files_changed` counts all.
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    pub insertions: u64,
    pub deletions: u64,
    pub binary: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub command: String,
    pub passed: bool,
    pub exit_code: i32,
    /// The end of what it printed.
    pub output: String,
    /// How it did on the base. Null if it was not run there.
    #[serde(default)]
    pub on_base: Option<OnBase>,
}

/// The metric on the base, and on the latest result that was measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub before: f64,
    pub after: Option<f64>,
}

words! {
    pub enum Judgement { Accept, Revise }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub reviewer: String,
    /// Absent if the reviewer only commented, or failed.
    pub verdict: Option<Judgement>,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub name: String,
    pub kind: ArtifactKind,
    pub bytes: u64,
    pub made_by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefusedHost {
    /// With its port.
    pub host: String,
    pub count: u64,
}

impl Base {
    /// A path of the workspace as its own repository has it. None if it lies in no repository.
    pub fn within<'a>(&self, path: &'a str) -> Option<&'a str> {
        if self.parts.len() <= 1 {
            return Some(path);
        }
        self.parts.iter().find_map(|part| path.strip_prefix(&part.folder)?.strip_prefix('/'))
    }
}

impl Spend {
    /// The dollars in words, with the part that is an estimate.
    pub fn cost(&self) -> String {
        match self.usd {
            None => "cost unknown".to_owned(),
            Some(usd) if self.estimated_usd == Usd(0) => usd.to_string(),
            Some(usd) => format!("{usd} ({} of it estimated)", self.estimated_usd),
        }
    }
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
            Self::NoChecks | Self::MergeUnchecked => Outcome::Unverified,
            Self::NoChange | Self::OnlyIf | Self::TargetReached | Self::AlreadyOffered => Outcome::NothingToDo,
            Self::AgentAsked => Outcome::NeedsInput,
            Self::Cancelled => Outcome::Stopped,
            Self::ChecksFailed
            | Self::ProtectedPath
            | Self::SecretInPatch
            | Self::ConnectorUnreachable
            | Self::ReviewRejected
            | Self::NoImprovement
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
            | Self::Undelivered
            | Self::ForgeUnavailable
            | Self::Interrupted
            | Self::StopUnconfirmed
            | Self::InternalError => Outcome::Failed,
        }
    }

    pub fn because(self, detail: impl Into<String>) -> Ending {
        Ending { reason: self, detail: detail.into() }
    }
}
