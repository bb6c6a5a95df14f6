//! A loop's life.
//!
//! Invariant: a loop shows an end status only when none of its runs is unfinished, and leaves it only by `resume`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    access::{Denied, Ownership},
    admission::{self, Fire, FireReason},
    definition::Definition,
    history::{Declared, LastRun, Move, TriggerRecord},
    ids::{LoopId, ProjectId, RunId},
    notices::{Draft, Told, Topic},
    run::{Base, Ending, Outcome, Park, REPLACED, Reason},
    slots::Cursors,
    text::counted,
    words,
};

const RONDO: &str = "rondo";

words! {
    #[derive(Default)]
    pub enum LoopStatus {
        #[default]
        Active,
        Paused,
        Stopping,
        Draining,
        Stopped,
        Drained,
        Completed,
    }
}

words! {
    pub enum Order { Pause, Resume, Drain, Stop, Archive }
}

words! {
    /// Why Rondo has set a status by itself.
    pub enum StatusCause { RepeatedFailures, OutOfBudget, OwnerDeactivated, OwnerRemoved, ConnectionRemoved, Retired }
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub id: LoopId,
    pub project: ProjectId,
    pub definition: Definition,
    pub revision: u64,
    pub created_at: Timestamp,
    pub state: State,
    /// What there is to tell of the change in hand.
    pub drafts: Vec<Draft>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub status: LoopStatus,
    /// Who set the status, and why.
    pub status_by: Option<String>,
    pub status_reason: Option<String>,
    pub status_cause: Option<StatusCause>,
    pub status_at: Option<Timestamp>,
    pub archived_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    /// Set once it has been renamed.
    pub first_name: Option<String>,
    pub declared: Option<Declared>,
    /// The repository that had it until the project stopped syncing, and that may take it back.
    pub left_repository: Option<String>,
    pub pending_move: Option<Move>,
    pub owner_is_inactive: bool,
    pub last_run: Option<LastRun>,
    /// Of the latest failure, until a run ends well.
    pub last_error: Option<String>,
    /// By their keys.
    pub triggers: BTreeMap<String, TriggerRecord>,
    pub ownership: Ownership,
    pub finished_runs: u64,
    pub failures_in_a_row: u64,
    pub receipt: Option<Receipt>,
    /// What the loop's latest parked run waits for.
    pub awaits: Option<Park>,
    pub cursors: Cursors,
    pub told: Told,
    /// With `carry`, where the next run starts.
    pub kept: Option<Base>,
    /// The run whose result that is.
    pub kept_by: Option<RunId>,
    /// What a compatible API keeps for itself, under its own name.
    pub annotations: Map<String, Value>,
    /// Whether draining ends in `completed`.
    completing: bool,
    /// Whether `total.time` has passed, so that no run may go on.
    pub out_of_time: bool,
    /// The sandboxes that outlived SIGKILL since the loop was last resumed.
    survivors: u64,
}

/// What the server observed of a stop. The serialised names are public.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    pub requested_by: String,
    pub confirmed: bool,
    pub triggers_fenced: u64,
    pub queued_runs_cancelled: u64,
    pub tokens_revoked: u64,
    /// At least this many: one for each sandbox that the kernel has not confirmed empty.
    pub processes_left: u64,
    /// Those that were lost with a run of the loop, and have yet to report that its processes are gone.
    #[serde(default)]
    pub unreachable_workers: Vec<String>,
    #[schemars(with = "Option<String>")]
    pub last_model_call: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub last_outside_write: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub stopped_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub recheck_due: Option<Timestamp>,
    pub recheck: Option<Recheck>,
}

/// The server's second look, one cadence after a stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recheck {
    #[schemars(with = "String")]
    pub checked_at: Timestamp,
    pub runs_since: u64,
    pub model_calls_since: u64,
}

/// A loop's unfinished runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unfinished {
    pub running: u64,
    pub queued: u64,
    /// Those of the queued that have begun, and wait for a provider.
    pub parked: u64,
}

impl LoopStatus {
    /// Whether its schedules go on. A paused loop's do, so that each slot leaves a record.
    pub fn is_live(self) -> bool {
        match self {
            Self::Active | Self::Paused => true,
            Self::Stopping | Self::Draining | Self::Stopped | Self::Drained | Self::Completed => false,
        }
    }
}

impl State {
    pub fn is_archived(&self) -> bool {
        self.archived_at.is_some()
    }

    pub fn next_slot(&self) -> Option<Timestamp> {
        self.cursors.next().filter(|_| self.status.is_live() && !self.is_archived())
    }
}

impl Loop {
    /// Why a person should look at it, if one should.
    pub fn trouble(&self) -> Option<String> {
        let state = &self.state;
        let receipt =
            state.receipt.as_ref().filter(|_| matches!(state.status, LoopStatus::Stopping | LoopStatus::Stopped));
        if receipt.is_some_and(|receipt| !receipt.confirmed) {
            return Some("Its stop is not confirmed.".into());
        }
        let refusal = state.triggers.values().find_map(|trigger| trigger.refusal.as_ref());
        match (state.status, state.last_run.as_ref().map(|last| last.outcome)) {
            _ if state.is_archived() => None,
            (LoopStatus::Paused, _) if state.status_cause.is_some() => {
                Some(format!("It paused itself: {}", state.status_reason.as_ref()?))
            }
            (status, _) if status != LoopStatus::Active => None,
            _ if state.awaits.is_some() => Some(format!("It is waiting: {}", state.awaits.as_ref()?.ending().detail)),
            _ if state.told.overdue => Some("It is overdue for a good run.".into()),
            (_, Some(Outcome::NeedsInput)) => Some("Its last run needs an answer.".into()),
            (_, Some(Outcome::Failed)) => Some(format!("Its last run failed: {}", state.last_error.as_ref()?)),
            _ => Some(format!("A fire was refused: {}", refusal?.detail)),
        }
    }

    /// Carries out a person's order. Giving one twice is harmless.
    pub fn obey(
        &mut self,
        order: Order,
        by: &str,
        why: Option<String>,
        runs: Unfinished,
        now: Timestamp,
    ) -> Result<(), Denied> {
        use LoopStatus::{Active, Completed, Drained, Draining, Paused, Stopped, Stopping};
        self.state.archived_at = self.state.archived_at.or((order == Order::Archive).then_some(now));
        let status = match (order, self.state.status) {
            (Order::Stop | Order::Archive, Stopping | Stopped)
            | (Order::Pause, Paused)
            | (Order::Resume, Active)
            | (Order::Drain, Draining | Drained) => return Ok(()),
            (Order::Stop | Order::Archive, Active | Paused | Draining | Drained | Completed) => Stopping,
            (Order::Pause, Active) => Paused,
            (Order::Drain, Active | Paused) => Draining,
            (Order::Resume, Paused | Draining | Stopped | Drained | Completed) if !self.state.is_archived() => Active,
            (Order::Pause | Order::Resume | Order::Drain, status) => {
                let state = if self.state.is_archived() { "archived".to_owned() } else { status.to_string() };
                return Err(Denied::Conflict(format!("a loop that is {state} cannot {order}")));
            }
        };
        if status == Active {
            // The slots that passed while it had ended were never due.
            if !self.state.status.is_live() {
                self.state.cursors.skip(&self.definition, now);
            }
            if !self.definition.limits.strict {
                self.state.failures_in_a_row = 0;
            }
            self.state.survivors = 0;
            self.state.told.quiet_since = Some(now);
            self.state.told.overdue = false;
        } else if status == Stopping {
            self.state.receipt = Some(Receipt::new(&self.definition, by, runs, self.state.survivors, now));
        }
        self.set_status(status, by, why, now);
        Ok(())
    }

    /// Archives the loop, and lets the runs that it has finish.
    pub fn retire(&mut self, by: &str, why: String, now: Timestamp) {
        self.state.archived_at.get_or_insert(now);
        if self.state.status == LoopStatus::Active {
            self.set_status(LoopStatus::Draining, by, Some(why), now);
            self.state.status_cause = Some(StatusCause::Retired);
        }
    }

    /// Undoes `retire`. A loop that anything else had halted stays so.
    pub fn reinstate(&mut self, by: &str, now: Timestamp) {
        if self.state.archived_at.take().is_some() && self.state.status_cause == Some(StatusCause::Retired) {
            self.state.cursors.skip(&self.definition, now);
            self.set_status(LoopStatus::Active, by, None, now);
        }
    }

    /// Does nothing to a loop that is not active.
    pub fn pause_itself(&mut self, cause: StatusCause, why: String, now: Timestamp) {
        if self.state.status == LoopStatus::Active {
            self.tell(Topic::Paused, None, format!("{why}. It starts no run until it is resumed."));
            self.set_status(LoopStatus::Paused, RONDO, Some(why), now);
            self.state.status_cause = Some(cause);
        }
    }

    /// Takes note of what has been decided about a fire.
    pub fn after_fire(&mut self, fire: &Fire) {
        let reason = fire.admission.reason;
        let detail = || fire.admission.detail.clone().unwrap_or_default();
        if reason == FireReason::TotalBudget {
            self.complete(detail(), fire.created_at);
        } else if self.definition.limits.strict && matches!(reason, FireReason::DayBudget | FireReason::ProjectBudget) {
            self.count_failure(StatusCause::OutOfBudget, (&reason.to_string(), detail()), fire.created_at);
        }
        self.tell_of_refusal(&fire.admission);
        self.note_trigger(fire);
    }

    fn count_failure(&mut self, cause: StatusCause, (reason, detail): (&str, String), now: Timestamp) {
        self.state.failures_in_a_row = self.state.failures_in_a_row + 1;
        self.state.last_error = Some(detail);
        if self.state.failures_in_a_row >= self.definition.limits.failures {
            let why =
                format!("{} in a row failed, the last with {reason}", counted(self.state.failures_in_a_row, "run"));
            self.pause_itself(cause, why, now);
        }
    }

    /// Takes note of a run that has finished. A follow-up says nothing of whether the loop's own task is done.
    pub fn after_run(
        &mut self,
        Ending { reason, detail }: &Ending,
        is_on_target: bool,
        is_follow_up: bool,
        now: Timestamp,
    ) {
        let state = &mut self.state;
        let outcome = reason.outcome();
        state.finished_runs += 1;
        state.survivors += u64::from(*reason == Reason::StopUnconfirmed);
        state.last_run = Some(LastRun { outcome, finished_at: now });
        if outcome.is_good() {
            state.failures_in_a_row = 0;
            state.last_error = None;
        }
        if self.definition.until.contains(&outcome) && !is_follow_up {
            self.complete(format!("a run ended as {outcome}"), now);
        } else if is_on_target && outcome.is_good() {
            self.complete("the metric has reached its target".into(), now);
        }
        if outcome == Outcome::Failed
            || (outcome == Outcome::Stopped && self.definition.limits.strict && detail != REPLACED)
        {
            self.count_failure(StatusCause::RepeatedFailures, (&reason.to_string(), detail.clone()), now);
        }
    }

    /// Completes a loop whose time or runs are used up.
    pub fn check_totals(&mut self, total_runs: u64, runs: Unfinished, now: Timestamp) {
        let limits = &self.definition.limits;
        self.state.out_of_time = admission::deadline(limits, self.created_at).is_some_and(|end| now >= end);
        if self.state.out_of_time {
            self.complete("limits.total.time has passed".into(), now);
        } else if self.state.status.is_live()
            && limits.total_runs.is_some_and(|limit| total_runs >= limit)
            && runs.running + runs.queued == 0
        {
            self.complete("limits.total.runs is reached".into(), now);
        }
    }

    /// Lets running runs finish, and then shows `completed`.
    fn complete(&mut self, why: String, now: Timestamp) {
        if self.state.status.is_live() || (self.state.status == LoopStatus::Draining && !self.state.completing) {
            self.set_status(LoopStatus::Draining, RONDO, Some(why), now);
            self.state.completing = true;
        }
    }

    pub fn discards_its_queue(&self) -> bool {
        let keeps_failing = self.state.status == LoopStatus::Draining
            && self.state.failures_in_a_row >= self.definition.limits.failures;
        let is_never_resumed = self.state.status == LoopStatus::Paused && self.state.is_archived();
        self.state.status == LoopStatus::Stopping || self.state.completing || keeps_failing || is_never_resumed
    }

    /// Moves to an end status. To be called when no run is unfinished.
    pub fn conclude(
        &mut self,
        last_model_call: Option<Timestamp>,
        last_outside_write: Option<Timestamp>,
        now: Timestamp,
    ) {
        let state = &mut self.state;
        if state.status == LoopStatus::Draining {
            state.status =
                if std::mem::take(&mut state.completing) { LoopStatus::Completed } else { LoopStatus::Drained };
            if let Some(why) = state.status_reason.clone().filter(|_| state.status == LoopStatus::Completed) {
                self.tell(Topic::Completed, None, why);
            }
        } else if let Some(receipt) = state.receipt.as_mut().filter(|_| state.status == LoopStatus::Stopping) {
            state.status = LoopStatus::Stopped;
            receipt.last_model_call = last_model_call;
            receipt.stopped_at = Some(now);
            receipt.last_outside_write = last_outside_write;
            receipt.recheck_due = now.checked_add(state.cursors.cadence(&self.definition)).ok();
        }
    }

    /// Brings the receipt of a stop up to date. Takes the worker of each sandbox whose end has not been reported.
    pub fn count_processes(&mut self, mut unreported: Vec<String>) {
        let status = self.state.status;
        let left = self.state.survivors + unreported.len() as u64;
        let Some(receipt) = &mut self.state.receipt else { return };
        if status == LoopStatus::Stopped {
            receipt.processes_left = left;
            receipt.confirmed = left == 0;
        }
        unreported.sort();
        unreported.dedup();
        receipt.unreachable_workers = unreported;
    }

    /// When the scheduler must next look at the loop.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let state = &self.state;
        let deadline = admission::deadline(&self.definition.limits, self.created_at).filter(|_| !state.out_of_time);
        match state.status {
            LoopStatus::Paused if state.is_archived() => None,
            LoopStatus::Active | LoopStatus::Paused => {
                state.cursors.next().into_iter().chain(deadline).chain(self.overdue_at()).min()
            }
            LoopStatus::Draining => deadline,
            LoopStatus::Stopped => state.receipt.as_ref().filter(|receipt| receipt.recheck.is_none())?.recheck_due,
            LoopStatus::Stopping | LoopStatus::Drained | LoopStatus::Completed => None,
        }
    }

    fn set_status(&mut self, status: LoopStatus, by: &str, why: Option<String>, now: Timestamp) {
        let state = &mut self.state;
        state.status_cause = None;
        state.status_at = Some(now);
        state.updated_at = Some(now);
        state.status = status;
        state.status_by = Some(by.to_owned());
        state.status_reason = why;
        state.completing = false;
    }
}

impl Receipt {
    fn new(definition: &Definition, by: &str, runs: Unfinished, survivors: u64, now: Timestamp) -> Self {
        Self {
            requested_at: now,
            requested_by: by.to_owned(),
            confirmed: false,
            triggers_fenced: definition.triggers.iter().filter(|trigger| trigger.enabled).count() as u64,
            queued_runs_cancelled: runs.queued,
            tokens_revoked: runs.running,
            processes_left: runs.running + survivors,
            unreachable_workers: Vec::new(),
            last_model_call: None,
            last_outside_write: None,
            stopped_at: None,
            recheck_due: None,
            recheck: None,
        }
    }
}
