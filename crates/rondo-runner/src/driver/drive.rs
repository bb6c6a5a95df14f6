//! Takes one run from its stored progress to its end, committing after every step.

use std::{
    future,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rondo_app::runs;
use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::HOST_IMAGE,
    run::{
        RunStatus, TRANSCRIPT,
        backoff::Backoff,
        progress::{Progress, Step, StepReport},
    },
};
use rondo_store as store;
use rondo_store::runs::StoredRun;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::timer::{start_timer, time_left};
use crate::{
    Control, Runner,
    delivery::{self, WorkFiles},
    logs::{Journal, Transcript, live_log},
    step_outcome::StepOutcome,
    steps::{self, RunContext, restore_on_worker},
    workspace::{CheckpointSource, Workspace, checkpoint},
};

/// The longest time for which a checkpoint may hold up a run, since a bucket can hang.
const LONGEST_CHECKPOINT: Duration = Duration::from_mins(1);
const TIME_STORED_EVERY: Duration = Duration::from_secs(2);

/// Takes the run's steps until it has finished, or must wait in the queue or for approval, and gives its status then.
pub(super) async fn drive(
    runner: &Runner,
    run: StoredRun,
    mut resources: ResolvedResources,
    workspace: Workspace,
    control: Control,
) -> Result<RunStatus> {
    let mut progress = run.progress.clone();
    let assigned = runner.assigned.as_deref();
    let arriving = assigned.filter(|_| !workspace.is_built_in_epoch(run.workspace_epoch));
    let mut installed = progress.prepared.as_ref().map(|prepared| prepared.installed.clone());
    if arriving.is_some() {
        workspace.clear().await?;
        live_log::restore(&runner.app.store, run.id, &workspace.transcript()).await?;
        // The installed folders are on another machine, but the versions that were pinned there still hold.
        if let Some(earlier) = installed.take() {
            resources.agent = earlier.agent;
            resources.reviewer = earlier.reviewer;
            resources.image = Some(earlier.provisions.image.map_or(HOST_IMAGE.to_owned(), |image| image.pinned));
        }
    }
    if progress.has_waited {
        reopen_transcript(runner, &run, &workspace).await?;
    }
    let transcript = Transcript::open(&workspace.transcript(), run.definition.limits.run.log)?;
    let _sharing =
        assigned.map(|_| live_log::share_continuously(runner.app.store.clone(), run.id, workspace.transcript()));
    let journal = Arc::new(Journal::new(control.clone(), transcript, resources.mask(), &progress));
    let installed = installed.map_or_else(OnceLock::new, OnceLock::from);
    let context = &RunContext {
        runner,
        run: Arc::new(run),
        resources,
        installed,
        setup_in_use: OnceLock::new(),
        workspace,
        control,
        journal,
    };
    if let Some(key) = &context.installed().setup {
        let _ = context.setup_in_use.set(runner.setup_cache.hold(key).await?);
    }
    if let Some(assigned) = arriving {
        let _timer = start_timer(runner, &context.run, &progress, &context.control);
        Box::pin(restore_on_worker(context, &mut progress, assigned.assignment.epoch)).await?;
    }
    if progress.step != Step::Prepare {
        context.workspace.ensure_history(runner).await?;
    }
    while !matches!(progress.step, Step::Approve | Step::Finish) {
        let taken = progress.step;
        let report = match observed(runner, taken, take_next_step(context, &mut progress)).await? {
            StepOutcome::Done(report) => report,
            StepOutcome::Wait(backoff) => {
                return requeue(context, progress, &backoff).await.map(|()| RunStatus::Queued);
            }
        };
        progress.advance(report, &context.run.definition);
        if progress.can_take_message_after(taken) && has_untaken_message(context).await? {
            progress.go_back_for_message();
        } else if progress.step == Step::Approve && is_only_tried_out(&context.run) {
            progress.step = Step::Deliver;
        }
        context.journal.copy_to(&mut progress);
        // Finishing stores the progress too, and after a crash before that the work is only collected again.
        if taken == Step::Collect && progress.step == Step::Finish {
            break;
        }
        if taken == Step::Collect {
            let stop = tokio::time::timeout(LONGEST_CHECKPOINT, context.control.halted());
            try_checkpoint(context, CheckpointSource::Vault, stop).await;
        }
        store::runs::save_progress(&runner.app.store, context.run.id, &progress).await?;
        // The start of the agent and the saving of its work do not wait for Temporal.
        let is_urgent = taken == Step::Prepare || matches!(progress.step, Step::Collect | Step::Approve | Step::Finish);
        if let Some(assigned) = assigned.filter(|_| !is_urgent) {
            context.control.token().run_until_cancelled(assigned.gate.wait_before(progress.step)).await;
        }
    }
    if progress.step == Step::Approve {
        return observed(runner, Step::Approve, steps::wait_for_approval(context, &progress)).await;
    }
    observed(runner, Step::Finish, steps::finish(context, &progress)).await.map(|()| RunStatus::Finished)
}

async fn has_untaken_message(context: &RunContext<'_>) -> Result<bool> {
    let untaken = store::runs::messages::untaken(&mut context.runner.app.read(), context.run.id).await?;
    Ok(!untaken.is_empty() && context.control.ending().is_none())
}

/// Whether the run is `rondo run` without `--deliver`, which writes nothing outside that anyone could approve.
fn is_only_tried_out(run: &StoredRun) -> bool {
    !run.home.is_served()
        && run.definition.deliver.writes()
        && run.base.as_ref().is_none_or(|base| base.parts.is_empty())
}

/// Turns the transcript that a run stored when it began to wait back into the live one, so that it goes on.
async fn reopen_transcript(runner: &Runner, run: &StoredRun, workspace: &Workspace) -> Result<()> {
    let app = &runner.app;
    let Some(stored) = runs::artifacts::local_copy(app, run.id, TRANSCRIPT).await? else { return Ok(()) };
    std::fs::copy(&stored.path, workspace.transcript())?;
    if runner.assigned.is_some() {
        live_log::share(&app.store, run.id, &workspace.transcript()).await?;
    }
    Ok(runs::artifacts::delete(app, run, TRANSCRIPT).await?)
}

/// Runs a step in a span of its own, and records how long it took.
async fn observed<T>(runner: &Runner, step: Step, work: impl Future<Output = T>) -> T {
    let _timer = runner.app.metrics.step_seconds.with_label_values(&[step.to_string()]).start_timer();
    work.instrument(tracing::info_span!("step", %step)).await
}

/// Takes the next step within the run's time limit.
async fn take_next_step(context: &RunContext<'_>, progress: &mut Progress) -> Result<StepOutcome> {
    let _timer = start_timer(context.runner, &context.run, progress, &context.control);
    if progress.step == Step::Deliver {
        context.journal.step("Delivery");
        let patch = context.workspace.vault().join("patch");
        let lfs_objects: Vec<_> = context.workspace.new_lfs_objects().into_iter().map(|object| object.path).collect();
        let work = WorkFiles { patch: &patch, lfs_objects: &lfs_objects };
        let show = |event| context.journal.record(event);
        return Box::pin(delivery::deliver(context.runner, &context.run, progress, work, &context.control, show)).await;
    }
    let report = take_timed_step(context, progress).await?;
    Ok(backoff_after(context, &report).map_or(StepOutcome::Done(report), StepOutcome::Wait))
}

/// Returns the run to the queue until the backoff is over, with its work and its transcript saved.
async fn requeue(context: &RunContext<'_>, mut progress: Progress, backoff: &Backoff) -> Result<()> {
    let runner = context.runner;
    let run = context.run.id;
    if progress.step == Step::Attempt {
        try_checkpoint(context, CheckpointSource::AgentFiles, future::pending::<()>()).await;
    }
    context.journal.copy_to(&mut progress);
    context.journal.close(&format!("\n== Waiting until {}: {}\n", backoff.until, backoff.ending().detail))?;
    if runner.assigned.is_some() {
        live_log::share(&runner.app.store, run, &context.workspace.transcript()).await?;
    }
    Ok(runs::queue::back_off(&runner.app, &context.run, &progress, backoff).await?)
}

async fn take_timed_step(context: &RunContext<'_>, progress: &mut Progress) -> Result<StepReport> {
    let began = Instant::now();
    let taken = CancellationToken::new();
    let step = async {
        let _taken = taken.drop_guard_ref();
        take_step(context, progress).await
    };
    let (report, (), ()) =
        tokio::join!(step, store_time_used(context, progress, &taken), save_checkpoints(context, progress, &taken));
    progress.elapsed += began.elapsed();
    report
}

/// Stores the time used while a step goes on, so that a crash does not give it back.
async fn store_time_used(context: &RunContext<'_>, progress: &Progress, taken: &CancellationToken) {
    let began = Instant::now();
    while taken.run_until_cancelled(tokio::time::sleep(TIME_STORED_EVERY)).await.is_some() {
        let timed = Progress { elapsed: progress.elapsed + began.elapsed(), ..progress.clone() };
        // A database that fails is reported when the step's own result is stored.
        let _ = store::runs::save_progress(&context.runner.app.store, context.run.id, &timed).await;
    }
}

/// Saves a checkpoint at intervals during an attempt, in case the worker is lost.
async fn save_checkpoints(context: &RunContext<'_>, progress: &Progress, taken: &CancellationToken) {
    let Some(assigned) = context.runner.assigned.as_ref().filter(|_| progress.step == Step::Attempt) else { return };
    while taken.run_until_cancelled(tokio::time::sleep(assigned.checkpoint_every)).await.is_some() {
        try_checkpoint(context, CheckpointSource::AgentFiles, taken.cancelled()).await;
    }
}

/// Gives the backoff of a served run that a provider has turned away. Such a run goes back to the queue, and later
/// takes the same step again.
fn backoff_after(context: &RunContext<'_>, report: &StepReport) -> Option<Backoff> {
    let (StepReport::Attempted { failure: Some(ending), .. } | StepReport::Halted(ending)) = report else {
        return None;
    };
    let backoff = context.journal.rejection()?.backoff?;
    (backoff.reason == ending.reason && context.run.home.is_served()).then_some(backoff)
}

/// Each step's future is boxed. Inline, the largest would be copied to the stack by every caller above, and a build
/// without optimisation would overflow it.
async fn take_step(context: &RunContext<'_>, progress: &Progress) -> Result<StepReport> {
    let definition = &context.run.definition;
    let deadline = Instant::now() + time_left(&context.run, progress, context.runner).duration;
    let report = match (progress.step, context.unless_halted()) {
        (Step::Approve | Step::Deliver | Step::Finish, _) => bail!("no work in a sandbox is left"),
        (Step::Collect, _) => Box::pin(steps::collect(context, progress)).await,
        (Step::Prepare | Step::Attempt | Step::Check | Step::Measure | Step::Review | Step::Evidence, Err(error)) => {
            Err(error)
        }
        (Step::Prepare, Ok(())) => Box::pin(steps::prepare(context)).await,
        (Step::Attempt, Ok(())) => Box::pin(steps::attempt(context, progress)).await,
        (Step::Check, Ok(())) => Box::pin(steps::check(context, progress, deadline)).await,
        (Step::Evidence, Ok(())) => Box::pin(steps::gather_evidence(context, progress, deadline)).await,
        (Step::Measure, Ok(())) => {
            Box::pin(steps::measure(context, definition.metric.as_ref().context("there is no metric")?, progress)).await
        }
        (Step::Review, Ok(())) => {
            Box::pin(steps::review(context, definition.reviewer.as_ref().context("there is no reviewer")?, progress))
                .await
        }
    };
    report.or_else(|error| context.ending_of(error).map(StepReport::Halted))
}

/// Saves a checkpoint if the run is on a worker. A failure costs work only if the worker is lost too, so the run
/// goes on.
async fn try_checkpoint(context: &RunContext<'_>, source: CheckpointSource, stop: impl Future) {
    if context.runner.assigned.is_some()
        && let Err(error) = checkpoint::save(context.runner, &context.run, source, pin!(stop)).await
    {
        let cause = format!("{error:#}");
        tracing::warn!(run_id = %context.run.id, "no checkpoint was saved: {}", context.journal.mask.text(&cause));
    }
}
