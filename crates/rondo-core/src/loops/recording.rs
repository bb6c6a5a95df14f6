//! How a loop's state takes in each fire, finished run and edit.

use jiff::{Timestamp, tz::TimeZone};
use sha2::{Digest, Sha256};

use super::{
    history::{LastRun, Refusal, TriggerRecord},
    state::Loop,
    status::StatusCause,
};
use crate::{
    fire::{Fire, FireReason, ROLLING_DAY, Verdict},
    outcome::{Ending, Outcome, REPLACED, Reason},
    text::counted,
};

impl Loop {
    /// Records what has been decided about a fire, which may pause or complete the loop.
    pub fn after_fire(&mut self, fire: &Fire) {
        let reason = fire.admission.reason;
        let detail = || fire.admission.detail.clone().unwrap_or_default();
        if reason == FireReason::TotalBudget {
            self.complete(detail(), fire.created_at);
        } else if self.definition.limits.failure_policy.counts_budget_refusals
            && matches!(reason, FireReason::DayBudget | FireReason::ProjectBudget)
        {
            self.count_failure(StatusCause::OutOfBudget, &reason.to_string(), detail(), fire.created_at);
        }
        self.notify_of_refusal(&fire.admission);
        if fire.admission.makes_a_run() {
            self.outdate_refusals_by_run();
        }
        self.note_trigger(fire);
    }

    /// Records how a run ended, which may pause or complete the loop. A follow-up says nothing of whether the loop's
    /// own task is done.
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
            || (outcome == Outcome::Stopped
                && self.definition.limits.failure_policy.counts_cancelled_runs
                && detail != REPLACED)
        {
            self.count_failure(StatusCause::RepeatedFailures, &reason.to_string(), detail.clone(), now);
        }
    }

    /// Counts one more failure, and pauses the loop once `limits.failures` have come in a row.
    fn count_failure(&mut self, cause: StatusCause, reason: &str, detail: String, now: Timestamp) {
        self.state.failures_in_a_row += 1;
        self.state.last_error = Some(detail);
        if self.state.failures_in_a_row >= self.definition.limits.failures {
            let why =
                format!("{} in a row failed, the last with {reason}", counted(self.state.failures_in_a_row, "run"));
            self.pause_itself(cause, why, now);
        }
    }

    /// Brings the records of the triggers in line with a definition that has just been made or edited.
    pub fn note_edit(&mut self, now: Timestamp) {
        let mut earlier = std::mem::take(&mut self.state.triggers);
        for trigger in &self.definition.triggers {
            let fingerprint = hex::encode(&Sha256::digest(trigger.written.to_string())[..8]);
            let mut record =
                earlier.remove(&trigger.key).unwrap_or(TriggerRecord { created_at: now, ..Default::default() });
            if record.fingerprint != fingerprint {
                record.fingerprint = fingerprint;
                record.updated_at = now;
            }
            self.state.triggers.insert(trigger.key.clone(), record);
        }
        self.state.updated_at = Some(now);
        self.outdate_refusals(|_| true);
    }

    /// Enters a fire in the record of its trigger.
    fn note_trigger(&mut self, Fire { trigger, admission, run_id, created_at, .. }: &Fire) {
        use FireReason::{Archived, Ended, Filtered, OwnWrite, Paused, Untrusted};
        let until = end_of_limit(admission.reason, self.definition.zone(), *created_at);
        let Some(record) = trigger.as_ref().and_then(|key| self.state.triggers.get_mut(key)) else { return };
        let is_refused = admission.verdict == Verdict::Refused;
        record.refusal = (is_refused && ![Paused, Ended, Archived, Untrusted].contains(&admission.reason)).then(|| {
            let detail = admission.detail.clone().unwrap_or_default();
            Refusal { reason: admission.reason, detail, at: *created_at, is_outdated: false, until }
        });
        if !is_refused && ![Filtered, OwnWrite].contains(&admission.reason) {
            record.fired_at = Some(*created_at);
        }
        record.last_run = run_id.map(|run| (run, *created_at)).or(record.last_run);
    }
}

/// Gives the time at which a daily limit that has refused a fire begins anew. `zone` is that of the loop's day.
fn end_of_limit(reason: FireReason, zone: TimeZone, now: Timestamp) -> Option<Timestamp> {
    let midnight = |zone| Some(now.to_zoned_datetime(zone).tomorrow().ok()?.start_of_day().ok()?.timestamp());
    match reason {
        FireReason::DayRuns | FireReason::DayBudget => midnight(zone),
        FireReason::ProjectRuns | FireReason::ProjectBudget => midnight(TimeZone::UTC),
        FireReason::IssueRuns | FireReason::PoolRuns => now.checked_add(ROLLING_DAY).ok(),
        _ => None,
    }
}
