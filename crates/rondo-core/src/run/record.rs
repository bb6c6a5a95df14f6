//! A run as users see it. The serialised names are public: they may be added to, never changed.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    approval::Approval,
    artifact::Artifact,
    backoff::Backoff,
    environment::{Enforcement, RefusedHost, UsedResource},
    evidence::{CheckResult, Evidence},
    message::Message,
    parts::{CandidateResult, PartStatus, StageResult},
    results::{Changes, Measurement, Review},
    spend::Spend,
    status::RunStatus,
};
use crate::{
    delivery::{Delivery, WriteRequest},
    fire::Source,
    ids::{LoopId, RunId},
    outcome::{Outcome, Reason},
    text::template::Inputs,
    units::KIB,
};

const MOST_FILES_SHOWN: usize = 5;
const LARGEST_FILE_SHOWN: u64 = 128 * KIB;

/// One run of a loop: its state, its result and what it cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub id: RunId,
    pub loop_id: LoopId,
    pub loop_name: String,
    /// Where the fire that made the run came from.
    pub source: Option<Source>,
    pub trigger: Option<String>,
    /// The run whose work this one took up.
    pub continues: Option<RunId>,
    /// The latest run that has gone on with this one's work, which further messages go to.
    pub continued_by: Option<RunId>,
    pub status: RunStatus,
    /// How the run ended. This, `reason` and `detail` are null until it has finished.
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    /// The reason in words.
    pub detail: Option<String>,
    /// The agent's own account of its work, which has no bearing on the outcome.
    pub summary: String,
    /// The answers that the agent offers, if its summary is a question.
    #[serde(default)]
    pub choices: Vec<String>,
    /// What people have said to the run, oldest first.
    #[serde(default)]
    pub messages: Vec<Message>,
    /// The request for approval, if the run has made one.
    pub approval: Option<Approval>,
    pub inputs: Inputs,
    /// The number of attempts of all agent stages. Of a stage's candidates, only those of the chosen one count.
    pub attempts: u64,
    pub spend: Spend,
    #[serde(default)]
    pub stages: Vec<StageResult>,
    /// The candidates of the stages that the run has reached.
    #[serde(default)]
    pub candidates: Vec<CandidateResult>,
    /// The agent that has worked last, with its exact version.
    pub agent: Option<String>,
    /// The agent, reviewer, tools, skills, toolchains, services and image that the run was given, each with its exact version.
    pub equipment: Vec<UsedResource>,
    pub model: Option<String>,
    /// The commit that the run started from.
    pub base_commit: Option<String>,
    /// If the run started from carried work, the repository's own commit below that. `carried.patch` applies to it.
    pub origin_commit: Option<String>,
    pub changes: Changes,
    pub checks: Vec<CheckResult>,
    pub evidence: Evidence,
    pub metric: Option<Measurement>,
    pub review: Option<Review>,
    /// The writes that the agent has asked the server to make.
    pub requests: Vec<WriteRequest>,
    /// The writes that a forge has confirmed.
    pub deliveries: Vec<Delivery>,
    pub artifacts: Vec<Artifact>,
    pub refused_hosts: Vec<RefusedHost>,
    pub notes: Vec<String>,
    /// What the agent asked a person to look at.
    pub attention: Vec<String>,
    /// The provider or forge that the run is waiting for, if it is waiting for one.
    #[serde(rename = "awaits")]
    pub backoff: Option<Backoff>,
    pub limits_enforced_by: Option<Enforcement>,
    /// The worker that last took up the run. It is null on a server that has no workers.
    pub worker: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// The time at which the run left the queue.
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub finished_at: Option<Timestamp>,
}

impl Run {
    /// Whether the run waits at an approval stage after which more work is to come.
    pub fn waits_between_stages(&self) -> bool {
        self.stages.iter().rev().skip(1).any(|stage| stage.status == PartStatus::Waiting)
    }

    /// Lists the files that a person is shown in full before they let the run go on, such as a plan.
    pub fn files_to_approve(&self) -> impl Iterator<Item = &Artifact> {
        let is_text = |file: &&Artifact| [".md", ".txt"].iter().any(|end| file.name.to_lowercase().ends_with(end));
        let files = self.artifacts.iter().filter(|file| file.is_own_file() && file.bytes <= LARGEST_FILE_SHOWN);
        files.filter(is_text).take(if self.waits_between_stages() { MOST_FILES_SHOWN } else { 0 })
    }
}
