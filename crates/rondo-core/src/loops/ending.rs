//! How a loop comes to its end: it uses up its limits, drains or stops, and then takes an end status.

use jiff::Timestamp;

use super::{
    commands::RONDO,
    state::Loop,
    status::{LoopStatus, Unfinished},
};
use crate::notices::Topic;

impl Loop {
    /// Completes a loop whose time or runs are used up.
    pub fn check_totals(&mut self, total_runs: u64, runs: Unfinished, now: Timestamp) {
        let limits = &self.definition.limits;
        self.state.out_of_time = limits.deadline(self.created_at).is_some_and(|end| now >= end);
        if self.state.out_of_time {
            self.complete("limits.total.time has passed".into(), now);
        } else if self.state.status.is_live()
            && limits.total_runs.is_some_and(|limit| total_runs >= limit)
            && runs.is_empty()
        {
            self.complete("limits.total.runs is reached".into(), now);
        }
    }

    /// Drains the loop, so that it shows `completed` once its running runs have finished.
    pub(super) fn complete(&mut self, why: String, now: Timestamp) {
        if self.state.status.is_live() || (self.state.status == LoopStatus::Draining && !self.state.completing) {
            self.set_status(LoopStatus::Draining, RONDO, Some(why), now);
            self.state.completing = true;
        }
    }

    /// Whether the loop's queued runs are to be cancelled, because they would never be allowed to start.
    pub fn discards_its_queue(&self) -> bool {
        let keeps_failing = self.state.status == LoopStatus::Draining
            && self.state.failures_in_a_row >= self.definition.limits.failures;
        let is_never_resumed = self.state.status == LoopStatus::Paused && self.state.is_archived();
        self.state.status == LoopStatus::Stopping || self.state.completing || keeps_failing || is_never_resumed
    }

    /// Whether the loop's runs that wait for approval are to be ended, because it may deliver nothing more.
    pub fn discards_its_waiting_runs(&self) -> bool {
        self.state.status == LoopStatus::Stopping || self.state.out_of_time
    }

    /// Moves a draining or stopping loop to its end status. The caller must know that no run is unfinished.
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
                self.notify(Topic::Completed, None, why);
            }
        } else if let Some(receipt) = state.receipt.as_mut().filter(|_| state.status == LoopStatus::Stopping) {
            state.status = LoopStatus::Stopped;
            receipt.last_model_call = last_model_call;
            receipt.stopped_at = Some(now);
            receipt.last_outside_write = last_outside_write;
            receipt.recheck_due = now.checked_add(state.cursors.cadence(&self.definition)).ok();
        }
    }

    /// Brings the receipt of a stop up to date. `unreported` names the worker of each sandbox whose end has not been
    /// reported.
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
}
