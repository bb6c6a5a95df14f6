//! What a run remembers between its steps. It is stored as JSON, so its serialised names must stay.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::work::Work;
use crate::{
    catalog::resources::AgentInstalls,
    definition::Definition,
    delivery::Delivery,
    ids::RunId,
    outcome::Ending,
    run::{
        Base, Enforcement, Measurement, RefusedHost, Review, UsedResource,
        approval::Approval,
        evidence::{CheckResult, Evidence},
        provisions::Provisions,
    },
    string_enum,
};

string_enum! {
    /// The step that a run is in.
    #[derive(Default)]
    pub enum Step {
        #[default]
        Prepare,
        Compete,
        Attempt,
        Collect,
        Check,
        Measure,
        Review,
        Evidence,
        Approve,
        Deliver,
        Finish,
    }
}

/// Everything that a run must remember between steps. It is stored after each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub step: Step,
    /// The position of the stage that the run is in.
    pub stage: usize,
    /// What is known of each stage that the run has reached.
    pub stages: Vec<StageProgress>,
    /// Whether a person's message is what has brought the run to this stage.
    pub is_stage_addressed: bool,
    /// The fingerprint of the work that this stage was handed by the one before.
    pub fingerprint_before: String,
    /// For each file of a run that has several stages, its digest and the position of the stage that last changed it.
    pub made_in: BTreeMap<String, (String, usize)>,
    /// The run that has the files of the stages which this one, as its follow-up, does not repeat.
    pub stage_files_from: Option<RunId>,
    /// The candidate's number, if this is the progress of one candidate and not of a whole run.
    pub candidate: Option<u64>,
    /// The number of attempts that have begun, in all stages.
    pub attempts: u64,
    /// The number of those that do not count against `limits.run.attempts`, because they were another stage's or came
    /// before the latest message.
    pub uncounted_attempts: u64,
    pub elapsed: Duration,
    /// What the `prepare` step has set up.
    pub prepared: Option<Prepared>,
    pub summary: String,
    /// The answers that the agent offers to its question.
    pub choices: Vec<String>,
    pub work: Work,
    /// What kept the last attempt from working freely. It is how the run ends if the agent has made nothing.
    pub obstacle: Option<Ending>,
    /// The paths, in the sandbox, that the agent has edited with a tool of its own.
    pub edited_files: BTreeSet<String>,
    pub checks: Vec<CheckResult>,
    /// Whether a failed check has gone without its result on the base. No later attempt spends time on that again.
    pub base_is_unknown: bool,
    pub evidence: Evidence,
    pub metric: Option<Measurement>,
    pub review: Option<Review>,
    /// The commit that holds the result, once a run of a loop with `carry` has ended well.
    pub kept: Option<Base>,
    pub setback: Option<Setback>,
    pub refused_hosts: Vec<RefusedHost>,
    pub notes: Vec<String>,
    /// How the run is to end once it has been delivered.
    pub accepted: Option<Ending>,
    pub approval: Option<Approval>,
    /// Whether the run has waited for approval, and has gone on since in a new workspace.
    pub has_waited: bool,
    pub deliveries: Vec<Delivery>,
    /// The number of times that the run has waited for a forge.
    pub waits: u64,
    /// Whether the run is delivered from its artifacts, because it had finished or waited for approval.
    pub is_redelivery: bool,
    /// The number of times that the result has been moved to a base that was rewritten.
    pub moves: u64,
    /// Whether the work that the run is about to take up is such a result, which needs no agent unless it fails there.
    pub is_moved: bool,
    pub ending: Option<Ending>,
}

/// The result of the `prepare` step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    pub enforcement: Enforcement,
    // Stored runs hold it under this name.
    #[serde(default, rename = "outfit")]
    pub installed: InstalledResources,
    /// What the forge demands of a commit's message, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub message_rules: Vec<String>,
}

/// A run's agents, tools and skills once they are on this machine, with every version fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstalledResources {
    #[serde(flatten)]
    pub agents: AgentInstalls,
    /// The name of each tool, and its folder on the host.
    pub tools: Vec<(String, PathBuf)>,
    /// The image, the toolchains and the services.
    pub provisions: Provisions,
    /// The Node and Python that the tools run on, where those are not the host's.
    pub runtimes: Vec<Provisions>,
    /// A sentence for each submodule, and for each group of LFS files, that could not be fetched.
    pub missing: Vec<String>,
    /// The name of each skill, and its folder on the host.
    pub skills: Vec<(String, PathBuf)>,
    /// The name under which the result of the environment's `setup` is cached.
    pub setup: Option<String>,
    pub spares: Option<SpareKind>,
    pub used: Vec<UsedResource>,
}

/// Says which spare workspaces fit a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpareKind {
    /// The name under which they are kept for other runs.
    pub key: String,
    /// A digest of what a checkout would not bring up to date, such as submodules and `.gitattributes`.
    pub variant: String,
}

/// Why the last attempt was not accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub ending: Ending,
    pub output: String,
    pub(super) fingerprint: String,
    /// The number of attempts in a row that have left the same result and had the same ending.
    pub(super) repeats: u64,
}

/// What a run remembers of one stage. It is stored as JSON, so its serialised names must stay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StageProgress {
    /// How the stage was passed, for as long as that stands.
    pub passed: Option<Ending>,
    pub summary: String,
    /// The stage's attempts in this run, and how many of them count against its limit, as of when the run left it.
    pub(super) attempts: u64,
    pub(super) counted_attempts: u64,
    /// The number of the candidate whose work the run has taken. It does any further work of the stage alone.
    pub chosen: Option<u64>,
    /// Whether the run was halted while its candidates were at work. None has won then, and a later run holds the
    /// contest again.
    pub was_cut_short: bool,
    /// The name of the person who approved, and what they said with that.
    pub approved_by: Option<String>,
    pub comment: Option<String>,
    /// Whether the stage was passed in a run that this one continues.
    pub is_from_earlier_run: bool,
}

impl Progress {
    /// Whether the latest value of the metric meets the loop's target.
    pub fn is_on_target(&self, definition: &Definition) -> bool {
        let latest = self.metric.map(|metric| metric.after.unwrap_or(metric.before));
        definition.metric.as_ref().zip(latest).is_some_and(|(metric, value)| metric.is_on_target(value))
    }

    /// Gives the number of further attempts that the stage may begin.
    pub fn attempts_left(&self, definition: &Definition) -> u64 {
        self.uncounted_attempts.saturating_add(definition.limits.run.attempts).saturating_sub(self.attempts)
    }

    /// Names the current attempt by its place among those of its stage.
    pub fn attempt_in_words(&self, definition: &Definition) -> String {
        let number = self.attempts_in(self.stage);
        format!("Attempt {number} of {}", number.saturating_add(self.attempts_left(definition)))
    }

    /// Whether the run has waited and has no workspace yet, so that its work is only in its artifacts.
    pub fn is_work_only_in_artifacts(&self) -> bool {
        self.has_waited && self.prepared.is_none()
    }

    /// Whether the agent's work has been collected at least once.
    pub fn has_work(&self) -> bool {
        !self.work.fingerprint.is_empty()
    }

    pub(super) fn begin_attempt(&mut self) {
        self.attempts += 1;
        self.step = Step::Attempt;
    }

    /// Ends the run, unless it has an ending already. If the agent made nothing, the obstacle that it met takes the
    /// place of a good ending.
    pub(super) fn finish(&mut self, ending: Ending) {
        let made_nothing = !self.has_made_something() || self.work.is_declared_idle();
        let obstacle = self.obstacle.take_if(|_| made_nothing && ending.reason.outcome().is_good());
        self.ending.get_or_insert(obstacle.unwrap_or(ending));
        self.step = Step::Finish;
    }
}
