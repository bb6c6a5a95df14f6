//! A run's stages and candidates as users see them. The serialised names are public.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Changes, Measurement, Review, RunStatus, Spend,
    evidence::{CheckResult, Evidence},
    progress::{Progress, Step},
};
use crate::{
    definition::{Definition, StageKind},
    outcome::{Ending, Outcome, Reason},
    string_enum,
};

string_enum! {
    /// Where a stage or a candidate stands. It has `passed` once its work was accepted, or a person has approved. Only
    /// a whole run can be `verified`. A stage that the run never reached is `skipped`.
    pub enum PartStatus { Pending, Running, Waiting, Passed, NothingToDo, NeedsInput, Failed, Stopped, Skipped }
}

/// One stage of a run. A loop with no `stages` has one, named `work`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageResult {
    pub name: String,
    pub kind: StageKind,
    /// The agent or the command. It is null for an approval, and until one of the stage's candidates is chosen.
    pub agent: Option<String>,
    pub model: Option<String>,
    pub status: PartStatus,
    /// Why the run ended in this stage, if it did.
    pub reason: Option<Reason>,
    /// How the stage ended, in words.
    pub detail: Option<String>,
    pub summary: String,
    pub attempts: u64,
    /// What the stage has cost in this run, with its candidates and reviews.
    pub spend: Spend,
}

/// One of the agents that have tried a stage side by side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CandidateResult {
    /// Its number in the run, from 1. Its artifacts are in the folder `by-candidate/NUMBER`.
    pub number: u64,
    pub stage: String,
    pub agent: String,
    pub model: Option<String>,
    pub status: PartStatus,
    pub reason: Option<Reason>,
    /// How the candidate ended, in words.
    pub detail: Option<String>,
    /// Whether it is the best of those that passed.
    pub won: bool,
    /// Why it won or lost. It is null until all of the stage's candidates have ended.
    pub why: Option<String>,
    pub summary: String,
    pub attempts: u64,
    pub changes: Changes,
    pub checks: Vec<CheckResult>,
    pub evidence: Evidence,
    pub metric: Option<Measurement>,
    pub review: Option<Review>,
    pub notes: Vec<String>,
    pub spend: Spend,
}

/// What the store holds of one candidate.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub number: u64,
    pub progress: Progress,
    /// Whether it has ended, and its artifacts are stored.
    pub is_finished: bool,
    /// Whether the run goes on with its work. That is also so for the nearest, if none has passed.
    pub is_chosen: bool,
    pub why: Option<String>,
}

/// Whom in a run a model call is made for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Payer {
    /// The position of the stage.
    pub stage: u64,
    pub candidate: Option<u64>,
    pub is_reviewer: bool,
}

impl PartStatus {
    pub fn of(ending: &Ending) -> Self {
        match ending.reason.outcome() {
            Outcome::Verified | Outcome::Unverified => Self::Passed,
            Outcome::NothingToDo => Self::NothingToDo,
            Outcome::NeedsInput => Self::NeedsInput,
            Outcome::Failed => Self::Failed,
            Outcome::Stopped => Self::Stopped,
        }
    }

    pub fn in_words(self) -> String {
        self.to_string().replace('_', " ")
    }
}

impl Payer {
    pub fn of(progress: &Progress, is_reviewer: bool) -> Self {
        Self { stage: progress.stage as u64, candidate: progress.candidate, is_reviewer }
    }

    /// Adds up what the payers that are wanted have spent.
    pub fn total(spent: &[(Self, Spend)], is_wanted: impl Fn(&Self) -> bool) -> Spend {
        spent.iter().filter(|(payer, _)| is_wanted(payer)).map(|(_, spend)| *spend).sum()
    }
}

impl StageResult {
    pub fn list(
        definition: &Definition,
        progress: &Progress,
        status: RunStatus,
        spent: &[(Payer, Spend)],
    ) -> Vec<Self> {
        let stages = definition.stages.iter().enumerate();
        let result = stages.map(|(position, stage)| {
            let agent = progress.agent_of(position, definition).map(|agent| &agent.config);
            let summary = progress.stages.get(position).map(|known| &known.summary).filter(|text| !text.is_empty());
            let (status, reason, detail) = standing(position, definition, progress, status);
            Self {
                name: stage.name.clone(),
                kind: stage.kind,
                agent: agent.map(|config| config.name()),
                model: agent.and_then(|config| config.model()).map(str::to_owned),
                status,
                reason,
                detail,
                summary: if definition.stages.len() == 1 { Some(&progress.summary) } else { summary }
                    .cloned()
                    .unwrap_or_default(),
                attempts: progress.attempts_in(position),
                spend: Payer::total(spent, |payer| payer.stage == position as u64),
            }
        });
        result.collect()
    }
}

/// Gives a stage's status, the reason if the run has ended in it, and how it stands in words.
fn standing(
    position: usize,
    definition: &Definition,
    progress: &Progress,
    status: RunStatus,
) -> (PartStatus, Option<Reason>, Option<String>) {
    let is_finished = status == RunStatus::Finished;
    let ended = |ending: &Ending| (PartStatus::of(ending), Some(ending.reason), Some(ending.detail.clone()));
    let passed = |detail: String| (PartStatus::Passed, None, Some(detail));
    let ending = progress.ending.as_ref().filter(|_| is_finished);
    // The approval of a result is asked for without leaving the last stage that works.
    let of_result = progress.approval.as_ref().filter(|_| !progress.is_at_approval_stage(definition));
    let is_approval_of_result = position > definition.stages.last_working();
    if position < progress.stage {
        return match progress.stages.get(position) {
            Some(known) if known.is_from_earlier_run => passed("it was passed in an earlier run".to_owned()),
            known => match known.and_then(|known| known.passed.as_ref()) {
                Some(ending) => passed(ending.detail.clone()),
                None => (PartStatus::Skipped, None, None),
            },
        };
    }
    match (of_result, ending) {
        (Some(approval), _) if is_approval_of_result => match (&approval.approved_by, ending) {
            (Some(name), _) => passed(format!("{name} approved")),
            (None, Some(ending)) => ended(ending),
            (None, None) => (PartStatus::Waiting, None, None),
        },
        _ if position > progress.stage => {
            (if is_finished { PartStatus::Skipped } else { PartStatus::Pending }, None, None)
        }
        _ if progress.accepted.as_ref().is_some_and(|it| it.reason.outcome().is_good()) || of_result.is_some() => {
            let accepted = progress.accepted.as_ref();
            (accepted.map_or(PartStatus::Passed, PartStatus::of), None, accepted.map(|it| it.detail.clone()))
        }
        (_, Some(ending)) => ended(ending),
        (_, None) if status == RunStatus::Waiting => (PartStatus::Waiting, None, None),
        (_, None) if progress.step == Step::Prepare => (PartStatus::Pending, None, None),
        (_, None) => (PartStatus::Running, None, None),
    }
}

impl CandidateResult {
    /// Gives its status in words, which for one that has passed says whether it won, once that is known.
    pub fn standing(&self) -> String {
        match self.status {
            PartStatus::Passed if self.won => "won".to_owned(),
            PartStatus::Passed if self.why.is_some() => "lost".to_owned(),
            status => status.in_words(),
        }
    }

    /// `of_run` and `status` are those of the candidate's run.
    pub fn new(
        candidate: Candidate,
        definition: &Definition,
        of_run: &Progress,
        status: RunStatus,
        spent: &[(Payer, Spend)],
    ) -> Self {
        let Candidate { number, progress, is_finished, why, .. } = candidate;
        let agent = progress.agent_of(progress.stage, definition).map(|agent| &agent.config);
        let ending = progress.ending.clone().filter(|_| is_finished);
        Self {
            number,
            stage: progress.current_stage(definition).name.clone(),
            agent: agent.map(|config| config.name()).unwrap_or_default(),
            model: agent.and_then(|config| config.model()).map(str::to_owned),
            status: match (&ending, status) {
                (Some(ending), _) => PartStatus::of(ending),
                (None, RunStatus::Running) if progress.step != Step::Prepare => PartStatus::Running,
                (None, RunStatus::Running | RunStatus::Queued) => PartStatus::Pending,
                (None, RunStatus::Waiting | RunStatus::Finished) => PartStatus::Stopped,
            },
            reason: ending.as_ref().map(|ending| ending.reason),
            detail: ending.map(|ending| ending.detail),
            won: of_run.is_won_by(&progress),
            why,
            summary: progress.summary,
            attempts: progress.attempts,
            changes: progress.work.changes,
            checks: progress.checks,
            evidence: progress.evidence,
            metric: progress.metric,
            review: progress.review,
            notes: [progress.notes, progress.work.notes].concat(),
            spend: Payer::total(spent, |payer| payer.candidate == Some(number)),
        }
    }
}
