//! Brings a loop's status up to date after a change to it or to its runs, and saves the loop.

use jiff::Timestamp;
use rondo_core::{
    loops::{Loop, LoopStatus, Recheck},
    outcome::Reason,
};
use rondo_store as store;
use rondo_store::{
    Conn, Tx,
    ledger::tallies::{self, Periods},
    runs::queue,
};

use super::unfinished;
use crate::{Result, notices::outbox};

/// A loop completes when its totals are used up, and shows an end status once its last run has finished.
pub(crate) async fn update(tx: &mut Tx, loop_: &mut Loop, now: Timestamp) -> Result<()> {
    let mut runs = queue::unfinished(tx, loop_.id).await?;
    let total_runs = match loop_.definition.limits.total_runs {
        Some(_) => tallies::read(tx, &Periods::of_loop(loop_, now)).await?.total.runs,
        None => 0,
    };
    loop_.check_totals(total_runs, runs, now);
    if runs.waiting > 0 && loop_.discards_its_waiting_runs() {
        let ending = Reason::Cancelled.because("the loop ended while the result was waiting for approval");
        unfinished::end_waiting(tx, loop_, None, &ending, now).await?;
        runs.waiting = 0;
    }
    if loop_.state.status == LoopStatus::Stopping {
        store::runs::messages::hold(tx, loop_.id, None).await?;
        store::delivery::replies::delete_of_loop(tx, loop_.id).await?;
    }
    if loop_.discards_its_queue() {
        unfinished::cancel_queued(tx, loop_, None, "the loop ended while the run was waiting", now).await?;
        runs = queue::unfinished(tx, loop_.id).await?;
    }
    loop_.state.backoff.take_if(|_| runs.backing_off == 0);
    if loop_.state.out_of_time {
        unfinished::halt_running(tx, loop_.id, None, &Reason::Timeout.because("the loop reached limits.total.time"))
            .await?;
    }
    if !loop_.state.status.is_live() && runs.is_empty() {
        let activity = store::loops::last_activity(tx, loop_.id).await?;
        loop_.conclude(activity.last_model_call, activity.last_outside_write, now);
    }
    if matches!(loop_.state.status, LoopStatus::Stopping | LoopStatus::Stopped) {
        loop_.count_processes(store::cluster::workers::orphans_of(tx, loop_.id).await?);
    }
    loop_.notify_if_overdue(now);
    loop_.outdate_past_refusals(now);
    outbox::post(tx, loop_, now).await?;
    Ok(store::loops::save(tx, loop_).await?)
}

/// Looks again, one cadence after a stop, at whether anything has run since, and adds that to the receipt.
pub(crate) async fn recheck(db: &mut Conn, loop_: &mut Loop, now: Timestamp) -> Result<()> {
    let Some(receipt) = &mut loop_.state.receipt else { return Ok(()) };
    let since = receipt.stopped_at.unwrap_or(receipt.requested_at);
    receipt.recheck = Some(Recheck {
        checked_at: now,
        runs_since: store::runs::history::count_live_since(db, loop_.id, since).await?,
        model_calls_since: store::ledger::calls::count_since(db, loop_.id, since).await?,
    });
    Ok(())
}
