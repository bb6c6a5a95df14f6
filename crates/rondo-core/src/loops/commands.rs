//! Changes of a loop's status that a person or Rondo itself asks for.

use jiff::Timestamp;

use super::{
    receipt::Receipt,
    state::Loop,
    status::{LoopCommand, LoopStatus, StatusCause, Unfinished},
};
use crate::{identity::access::Denied, notices::Topic};

/// The name that stands in `status_by` when Rondo has set the status by itself.
pub(super) const RONDO: &str = "rondo";

impl Loop {
    /// Carries out a person's command. Giving one twice is harmless.
    pub fn apply_command(
        &mut self,
        command: LoopCommand,
        by: &str,
        why: Option<String>,
        runs: Unfinished,
        now: Timestamp,
    ) -> Result<(), Denied> {
        use LoopStatus::{Active, Completed, Drained, Draining, Paused, Stopped, Stopping};
        self.state.archived_at = self.state.archived_at.or((command == LoopCommand::Archive).then_some(now));
        let status = match (command, self.state.status) {
            (LoopCommand::Stop | LoopCommand::Archive, Stopping | Stopped)
            | (LoopCommand::Pause, Paused)
            | (LoopCommand::Resume, Active)
            | (LoopCommand::Drain, Draining | Drained) => return Ok(()),
            (LoopCommand::Stop | LoopCommand::Archive, Active | Paused | Draining | Drained | Completed) => Stopping,
            (LoopCommand::Pause, Active) => Paused,
            (LoopCommand::Drain, Active | Paused) => Draining,
            (LoopCommand::Resume, Paused | Draining | Stopped | Drained | Completed) if !self.state.is_archived() => {
                Active
            }
            (LoopCommand::Pause | LoopCommand::Resume | LoopCommand::Drain, status) => {
                let state = if self.state.is_archived() { "archived".to_owned() } else { status.to_string() };
                return Err(Denied::Conflict(format!("a loop that is {state} cannot {command}")));
            }
        };
        if status == Active {
            // The slots that passed while the loop had ended were never due.
            if !self.state.status.is_live() {
                self.state.cursors.skip(&self.definition, now);
            }
            if !self.definition.limits.failure_policy.keeps_count_on_resume {
                self.state.failures_in_a_row = 0;
            }
            self.state.survivors = 0;
            self.state.notices_sent.quiet_since = Some(now);
            self.state.notices_sent.overdue = false;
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

    /// Pauses an active loop and notifies its owner. A loop with any other status is left as it is.
    pub fn pause_itself(&mut self, cause: StatusCause, why: String, now: Timestamp) {
        if self.state.status == LoopStatus::Active {
            self.notify(Topic::Paused, None, format!("{why}. It starts no run until it is resumed."));
            self.set_status(LoopStatus::Paused, RONDO, Some(why), now);
            self.state.status_cause = Some(cause);
        }
    }

    /// Records that the loop's owner is active again. Only a person resumes the loop.
    pub fn note_restored_owner(&mut self, name: &str) {
        if matches!(self.state.status_cause, Some(StatusCause::OwnerDeactivated | StatusCause::OwnerRemoved)) {
            self.state.status_reason = Some(format!("its owner, {name}, was away and is back, so it can be resumed"));
        }
    }

    pub(super) fn set_status(&mut self, status: LoopStatus, by: &str, why: Option<String>, now: Timestamp) {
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
