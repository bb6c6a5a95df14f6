//! Makes one try at a served run, in the server itself or on a worker. A try takes the run from its stored progress to
//! its end, or to its next wait.

use std::{fs::File, time::Duration};

use anyhow::{Context, Result};
use rondo_app::{budget, is_cut_off, runs};
use rondo_core::{cluster::Assignment, ids::RunId, outcome::Reason, run::progress::Progress, text};
use rondo_store as store;
use rondo_store::{StoreError, runs::StoredRun};
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    timer::start_timer,
    whole_run::{drive_to_end, ending_detail},
};
use crate::{
    Control, Runner, delivery,
    machine::AssignedRun,
    workspace::{Workspace, base_commit, continued_base},
};

/// The pause before a run whose driver failed is tried again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// How one try at a served run ended.
pub(crate) enum TryOutcome {
    /// The run needs no driver any more: it has finished, or waits for approval.
    Finished,
    /// The run has left this process: it waits in the queue, belongs to another worker, or has been given up.
    Released,
    /// The run still counts as running, and needs another try.
    Interrupted,
}

/// Tries the run once. A failure is logged and counted, and a run that has failed too often is given up.
pub(crate) async fn try_served_run(runner: &Runner, run: RunId, control: Control) -> TryOutcome {
    // The try has a task of its own, so that a panic counts as an interruption like any other failure.
    let task_runner = runner.clone();
    let span = tracing::info_span!(parent: None, "run", run_id = %run);
    let driven = tokio::spawn(async move { try_once(&task_runner, run, control).await }.instrument(span)).await;
    let error = match driven.map_err(Into::into).flatten() {
        Ok(outcome) => return outcome,
        Err(error) if matches!(error.downcast_ref(), Some(StoreError::Superseded)) => return TryOutcome::Released,
        Err(error) => error,
    };
    tracing::error!(run_id = %run, "{error:#}");
    // An outage is no fault of the run's, and does not count against it.
    if is_cut_off(&error) {
        let _ = budget::abandon_calls(&runner.app, run).await;
    } else if runs::interrupt(&runner.app, run).await.unwrap_or(false) && give_up(runner, run, &error).await.is_ok() {
        return TryOutcome::Released;
    }
    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    TryOutcome::Interrupted
}

async fn try_once(runner: &Runner, id: RunId, control: Control) -> Result<TryOutcome> {
    let _lock = match &runner.assigned {
        Some(assigned) => lock_on_worker(assigned, runner).await?,
        None => runner.run_locks.try_lock(id)?.context("another process holds the run")?,
    };
    let mut run = runs::load(&runner.app, id).await?;
    let began = Instant::now();
    let timer = start_timer(runner, &run, &run.progress, &control);
    let fetched = control.token().run_until_cancelled(fetch_base(runner, &mut run, &control)).await;
    drop(timer);
    run.progress.elapsed += began.elapsed();
    if let Some(Err(error)) = fetched {
        let mut progress = run.progress.clone();
        if let Some(backoff) = delivery::forge_backoff(runner, &run, &mut progress, &error) {
            runs::queue::back_off(&runner.app, &run, &progress, &backoff).await?;
            return Ok(TryOutcome::Released);
        }
        control.halt(Reason::SetupFailed.because(ending_detail(error)?));
    }
    let loop_id = run.loop_id;
    if !drive_to_end(runner, run, control).await? {
        return Ok(TryOutcome::Released);
    }
    tracing::info!(run_id = %id, %loop_id, "the run has finished, or waits for approval");
    Ok(TryOutcome::Finished)
}

/// Chooses the commit that the run starts from, or fetches it again if this machine lacks it.
async fn fetch_base(runner: &Runner, run: &mut StoredRun, control: &Control) -> Result<()> {
    match &run.base {
        Some(base) if !runner.app.mirrors.has(base) => base_commit::fetch_again(runner, run, base).await?,
        None if !run.definition.repos.is_empty() && !run.progress.is_redelivery => {
            let chosen = match continued_base::find(runner, run).await? {
                Some(base) => Ok(base),
                None => base_commit::choose(runner, run).await?,
            };
            match chosen {
                Ok(base) => store::runs::set_base(&runner.app.store, run.id, run.base.insert(base)).await?,
                Err(ending) => control.halt(ending),
            }
        }
        Some(_) | None => {}
    }
    Ok(())
}

/// Finishes a run that cannot even store its artifacts, so that it holds up no stop. Its folder stays.
async fn give_up(runner: &Runner, run: RunId, error: &anyhow::Error) -> Result<()> {
    let ending = Reason::InternalError.because(text::one_line(&format!("{error:#}"), 1000));
    let run = runs::load(&runner.app, run).await?;
    Ok(runs::finish(&runner.app, &run, &Progress { ending: Some(ending), ..run.progress.clone() }, &[]).await?)
}

/// Takes the run's lock, and marks a new run's folder as this assignment's.
async fn lock_on_worker(assigned: &AssignedRun, runner: &Runner) -> Result<File> {
    let Assignment { run, epoch } = assigned.assignment;
    let lock = runner.run_locks.lock(run).await?;
    if assigned.is_fresh {
        Workspace::new(runner.run_locks.folder(run), None, None).mark_as_built_in_epoch(epoch)?;
    }
    Ok(lock)
}
