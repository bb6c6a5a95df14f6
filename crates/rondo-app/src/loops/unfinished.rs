//! Ends a loop's unfinished runs. A running run is only marked here, and its driver then ends it and saves its work.

use jiff::Timestamp;
use rondo_core::{
    ids::{LoopId, RunId},
    loops::{Loop, history::LastRun},
    outcome::{Ending, Outcome, Reason},
    run::progress::{Progress, Step},
};
use rondo_store as store;
use rondo_store::{
    Tx,
    cluster::signals::{self, Channel},
    ledger::tallies::{self, Periods},
    runs::waiting,
};

use super::{agent_sessions, finished_runs};
use crate::Result;

/// Cancels a loop's unfinished runs, or `only` one of them.
pub(crate) async fn cancel(
    tx: &mut Tx,
    loop_: &mut Loop,
    only: Option<RunId>,
    why: &str,
    now: Timestamp,
) -> Result<()> {
    let ending = Reason::Cancelled.because(why);
    store::runs::messages::hold(tx, loop_.id, only).await?;
    cancel_queued(tx, loop_, only, why, now).await?;
    end_waiting(tx, loop_, only, &ending, now).await?;
    halt_running(tx, loop_.id, only, &ending).await
}

/// Ends a loop's runs that wait for approval, or `only` one of them.
pub(crate) async fn end_waiting(
    tx: &mut Tx,
    loop_: &mut Loop,
    only: Option<RunId>,
    ending: &Ending,
    now: Timestamp,
) -> Result<()> {
    let runs = waiting::of_loop(tx, loop_.id, only).await?;
    end_with_stored_work(tx, loop_, runs, ending, now).await
}

/// Ends runs that need no driver for that, because their artifacts hold all of their work.
async fn end_with_stored_work(
    tx: &mut Tx,
    loop_: &mut Loop,
    runs: Vec<RunId>,
    ending: &Ending,
    now: Timestamp,
) -> Result<()> {
    let outcome = ending.reason.outcome();
    for id in runs {
        let Some(run) = store::runs::find(tx, id).await? else { continue };
        let progress = run.progress.clone().end_undelivered(ending.clone());
        store::runs::finish(tx, id, outcome, &progress, now).await?;
        if loop_.home.is_served() {
            finished_runs::record(tx, loop_, &run, &progress, ending, now).await?;
            agent_sessions::after_run(tx, loop_, &run, &progress, ending.reason, now).await?;
            loop_.state.finished_runs += 1;
            loop_.state.last_run = Some(LastRun { outcome, finished_at: now });
        }
    }
    Ok(())
}

/// Tells a loop's running runs to end, or `only` one of them.
pub(crate) async fn halt_running(tx: &mut Tx, loop_id: LoopId, only: Option<RunId>, ending: &Ending) -> Result<()> {
    if store::runs::halt(tx, loop_id, only, ending).await? > 0 {
        signals::send(tx, Channel::Workers, None).await?;
    }
    Ok(())
}

pub(super) async fn cancel_queued(
    tx: &mut Tx,
    loop_: &mut Loop,
    only: Option<RunId>,
    why: &str,
    now: Timestamp,
) -> Result<()> {
    let ending = Reason::Cancelled.because(why);
    // A run that is backing off has work to save, so a driver must end it.
    if store::runs::queue::halt_backing_off(tx, loop_.id, only, &ending).await? > 0 {
        signals::send(tx, Channel::Workers, None).await?;
    }
    let queued_again = waiting::queued_again(tx, loop_.id, only).await?;
    end_with_stored_work(tx, loop_, queued_again, &ending, now).await?;
    let progress = Progress { step: Step::Finish, ending: Some(ending), ..Progress::default() };
    agent_sessions::before_cancelling(tx, loop_, only, now).await?;
    let cancelled = store::runs::queue::cancel_not_begun(tx, loop_.id, only, &progress, now).await?;
    for (id, periods) in &cancelled {
        if let Some(run) = store::runs::find(tx, *id).await?.filter(|run| run.home.is_served()) {
            super::run_listings::record(tx, &run, &progress, Outcome::Stopped).await?;
        }
        // A run that never began uses up no limit.
        tallies::add_runs(tx, periods, -1).await?;
    }
    if !cancelled.is_empty() {
        store::ledger::daily_counts::add_runs(tx, loop_, Outcome::Stopped, cancelled.len() as i64, now).await?;
    }
    loop_.state.finished_runs += cancelled.len() as u64;
    Ok(())
}

/// Cancels the newest queued runs until the limits on runs hold, which an edit may have lowered.
pub(super) async fn trim_queue(tx: &mut Tx, loop_: &mut Loop, now: Timestamp) -> Result<()> {
    let current = Periods::of_loop(loop_, now);
    let used = tallies::read(tx, &current).await?;
    let limits = &loop_.definition.limits;
    let mut over_total = used.total.runs.saturating_sub(limits.total_runs.unwrap_or(u64::MAX));
    let mut over_day = used.day.runs.saturating_sub(limits.day_runs);
    if over_total + over_day == 0 {
        return Ok(());
    }
    for (run, periods) in store::runs::queue::not_begun(tx, loop_.id).await? {
        // Cancelling a run that was admitted on an earlier day does not lower today's count.
        let is_todays = periods.day == current.day;
        if over_total > 0 || (over_day > 0 && is_todays) {
            cancel_queued(tx, loop_, Some(run), "a limit on runs was lowered", now).await?;
            over_total = over_total.saturating_sub(1);
            over_day = over_day.saturating_sub(is_todays.into());
        }
    }
    Ok(())
}
