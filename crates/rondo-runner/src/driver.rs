//! Takes one run from its stored progress to its end, committing after every step.

use std::{
    future,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rondo_app::runs;
use rondo_core::{
    catalog::resources::ResolvedResources,
    outcome::{Ending, Reason},
    run::{
        Artifact, ArtifactKind, PATCH, PULL_REQUEST, RunStatus,
        backoff::Backoff,
        progress::{Progress, Step, StepReport},
    },
    units::show_duration,
};
use rondo_store as store;
use rondo_store::runs::StoredRun;
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use crate::{
    Control, Runner, checkpoint::Taken, delivery, journal::Journal, live_log, steps::Steps, transcript::Transcript,
    workspace::Workspace,
};

/// A bucket that hangs holds a run up for no longer.
const LONGEST_CHECKPOINT: Duration = Duration::from_mins(1);
const TIME_STORED_EVERY: Duration = Duration::from_secs(2);

pub(crate) async fn drive(
    runner: &Runner,
    run: StoredRun,
    mut kit: ResolvedResources,
    workspace: Workspace,
    control: Control,
) -> Result<RunStatus> {
    let mut progress = run.progress.clone();
    let stint = runner.assigned.as_deref();
    let moving_in = stint.filter(|_| !workspace.is_built_in(run.workspace_epoch));
    let mut outfit = progress.prepared.as_ref().map(|prepared| prepared.installed.clone());
    if moving_in.is_some() {
        workspace.clear().await?;
        live_log::restore(&runner.app.store, run.id, &workspace.transcript()).await?;
        // Its folders are another machine's, but its versions still hold.
        if let Some(earlier) = outfit.take() {
            kit.agent = earlier.agent;
            kit.reviewer = earlier.reviewer;
        }
    }
    let transcript = Transcript::open(&workspace.transcript(), run.definition.limits.run.log)?;
    let _sharing = stint.map(|_| live_log::keep_sharing(runner.app.store.clone(), run.id, workspace.transcript()));
    let journal = Arc::new(Journal::new(control.clone(), transcript, kit.mask(), &progress));
    let outfit = outfit.map_or_else(OnceLock::new, OnceLock::from);
    let steps =
        Steps { runner, run: Arc::new(run), kit, outfit, setup_hold: OnceLock::new(), workspace, control, journal };
    if let Some(key) = &steps.outfit().setup {
        let _ = steps.setup_hold.set(runner.setups.hold(key).await?);
    }
    if let Some(stint) = moving_in {
        let _timer = start_timer(runner, &steps.run, &progress, &steps.control);
        steps.move_in(&mut progress, stint.ticket.epoch).await?;
    }
    while progress.step != Step::Finish {
        let taken = progress.step;
        let report = match observed(runner, taken, take_or_park(&steps, &mut progress)).await? {
            Ok(report) => report,
            Err(park) => return put_back(&steps, progress, &park).await.map(|()| RunStatus::Queued),
        };
        progress.advance(report, &steps.run.definition);
        steps.journal.copy_to(&mut progress);
        // Finishing stores it too, and a crash before that only collects again.
        if taken == Step::Collect && progress.step == Step::Finish {
            break;
        }
        if taken == Step::Collect {
            steps
                .save_checkpoint(Taken::AsCollected, tokio::time::timeout(LONGEST_CHECKPOINT, steps.control.halted()))
                .await;
        }
        store::runs::save_progress(&runner.app.store, steps.run.id, &progress).await?;
        // The start of the agent and the saving of its work wait for nothing.
        let is_urgent = taken == Step::Prepare || matches!(progress.step, Step::Collect | Step::Finish);
        if let Some(stint) = stint.filter(|_| !is_urgent) {
            steps.control.token().run_until_cancelled(stint.gate.pass(progress.step)).await;
        }
    }
    observed(runner, Step::Finish, steps.finish(&progress)).await.map(|()| RunStatus::Finished)
}

/// Runs a step in a span of its own, and records how long it took.
async fn observed<T>(runner: &Runner, step: Step, work: impl Future<Output = T>) -> T {
    let _timer = runner.app.metrics.step_seconds.with_label_values(&[step.to_string()]).start_timer();
    work.instrument(tracing::info_span!("step", %step)).await
}

async fn take_or_park(steps: &Steps<'_>, progress: &mut Progress) -> Result<Result<StepReport, Backoff>> {
    let _timer = start_timer(steps.runner, &steps.run, progress, &steps.control);
    if progress.step == Step::Deliver {
        steps.journal.step("Delivery");
        let patch = steps.workspace.vault().join("patch");
        loop {
            match steps.runner.deliver(&steps.run, progress, &patch, &steps.control).await? {
                Err(park) if !steps.run.home.is_served() => steps.sit_out(&park).await,
                delivered => return Ok(delivered),
            }
        }
    }
    let report = take_timed_step(steps, progress).await?;
    Ok(parked(steps, &report).map_or(Ok(report), Err))
}

async fn put_back(steps: &Steps<'_>, mut progress: Progress, park: &Backoff) -> Result<()> {
    let runner = steps.runner;
    let run = steps.run.id;
    if progress.step == Step::Attempt {
        steps.save_checkpoint(Taken::Aside, future::pending::<()>()).await;
    }
    steps.journal.copy_to(&mut progress);
    steps.journal.close(&format!("\n== Waiting until {}: {}\n", park.until, park.ending().detail))?;
    if runner.assigned.is_some() {
        live_log::share(&runner.app.store, run, &steps.workspace.transcript()).await?;
    }
    Ok(runs::queue::back_off(&runner.app, &steps.run, &progress, park).await?)
}

/// Takes a run that had finished from its delivery to its end again. All that it needs is among its artifacts.
pub(crate) async fn redeliver(runner: &Runner, run: StoredRun, control: Control) -> Result<RunStatus> {
    let mut progress = run.progress.clone();
    let store = &runner.app.store;
    let patch = match store::runs::artifacts::blob_key(&mut store.read(), run.id, PATCH).await? {
        Some(key) => runner.app.blobs.local_copy(&key).await?,
        None => None,
    };
    let patch = patch.as_ref().map_or(Path::new(PATCH), |copy| &copy.path);
    match runner.deliver(&run, &mut progress, patch, &control).await? {
        Ok(report) => progress.advance(report, &run.definition),
        Err(park) => {
            return Ok(runs::queue::back_off(&runner.app, &run, &progress, &park).await.map(|()| RunStatus::Queued)?);
        }
    }
    let mut artifacts = Vec::new();
    if let Some(links) = delivery::links(&progress) {
        let key = format!("{}/{PULL_REQUEST}", store::runs::artifacts::folder(store, run.id));
        let bytes = runner.app.blobs.put(&key, links.as_bytes())?;
        artifacts.push(Artifact {
            name: PULL_REQUEST.into(),
            kind: ArtifactKind::PullRequest,
            bytes,
            made_by: "rondo".into(),
        });
        runner.app.blobs.publish(&key).await?;
    }
    runs::finish(&runner.app, &run, &progress, &artifacts).await?;
    Ok(RunStatus::Finished)
}

async fn take_timed_step(steps: &Steps<'_>, progress: &mut Progress) -> Result<StepReport> {
    let began = Instant::now();
    let taken = CancellationToken::new();
    let step = async {
        let _taken = taken.drop_guard_ref();
        take_step(steps, progress).await
    };
    let (report, (), ()) = tokio::join!(step, keep_time(steps, progress, &taken), keep_work(steps, progress, &taken));
    progress.elapsed += began.elapsed();
    report
}

/// Stores the time used while a step goes on, so that a crash does not give it back.
async fn keep_time(steps: &Steps<'_>, progress: &Progress, taken: &CancellationToken) {
    let began = Instant::now();
    while taken.run_until_cancelled(tokio::time::sleep(TIME_STORED_EVERY)).await.is_some() {
        let timed = Progress { elapsed: progress.elapsed + began.elapsed(), ..progress.clone() };
        // A database that fails is reported when the step's own result is stored.
        let _ = store::runs::save_progress(&steps.runner.app.store, steps.run.id, &timed).await;
    }
}

/// Saves what an agent has done so far, again and again, in case its worker is lost.
async fn keep_work(steps: &Steps<'_>, progress: &Progress, taken: &CancellationToken) {
    let Some(stint) = steps.runner.assigned.as_ref().filter(|_| progress.step == Step::Attempt) else { return };
    while taken.run_until_cancelled(tokio::time::sleep(stint.checkpoint_every)).await.is_some() {
        steps.save_checkpoint(Taken::Aside, taken.cancelled()).await;
    }
}

/// A served run that a provider turned away goes back to the queue, and later takes the same step again.
fn parked(steps: &Steps<'_>, report: &StepReport) -> Option<Backoff> {
    let (StepReport::Attempted { failure: Some(ending), .. } | StepReport::Halted(ending)) = report else {
        return None;
    };
    steps.journal.rejection()?.park.filter(|park| park.reason == ending.reason && steps.run.home.is_served())
}

async fn take_step(steps: &Steps<'_>, progress: &Progress) -> Result<StepReport> {
    let definition = &steps.run.definition;
    let deadline = Instant::now() + time_left(&steps.run, progress, steps.runner).0;
    let report = match (progress.step, steps.unless_halted()) {
        (Step::Deliver | Step::Finish, _) => bail!("no work in a sandbox is left"),
        (Step::Collect, _) => steps.collect(progress).await,
        (Step::Prepare | Step::Attempt | Step::Check | Step::Measure | Step::Review | Step::Evidence, Err(halt)) => {
            Err(halt)
        }
        (Step::Prepare, Ok(())) => steps.prepare().await,
        (Step::Attempt, Ok(())) => steps.attempt(progress).await,
        (Step::Check, Ok(())) => steps.check(progress, deadline).await,
        (Step::Evidence, Ok(())) => steps.examine_tests(progress, deadline).await,
        (Step::Measure, Ok(())) => {
            steps.measure(definition.metric.as_ref().context("there is no metric")?, progress).await
        }
        (Step::Review, Ok(())) => {
            steps.review(definition.reviewer.as_ref().context("there is no reviewer")?, progress).await
        }
    };
    report.or_else(|halt| steps.ending_of(halt).map(StepReport::Halted))
}

/// Halts the run once its time is up, unless it is dropped before.
pub(crate) fn start_timer(
    runner: &Runner,
    run: &StoredRun,
    progress: &Progress,
    control: &Control,
) -> AbortOnDropHandle<()> {
    let (time_left, timeout) = time_left(run, progress, runner);
    let control = control.clone();
    if time_left.is_zero() {
        control.halt(timeout.clone());
    }
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(time_left).await;
        control.halt(timeout);
    }))
}

/// How long the run may still take, and how it ends after that.
fn time_left(run: &StoredRun, progress: &Progress, runner: &Runner) -> (Duration, Ending) {
    let limits = &run.definition.limits;
    let of_run = limits.run.time.saturating_sub(progress.elapsed);
    // A served loop's deadline can be changed, so the scheduler watches that.
    let of_loop = limits
        .deadline(run.loop_created_at)
        .filter(|_| !run.home.is_served())
        .map(|end| end.duration_since(runner.app.now()).try_into().unwrap_or_default());
    match of_loop {
        Some(left) if left < of_run => (left, Reason::Timeout.because("the loop reached limits.total.time")),
        _ => (
            of_run,
            Reason::Timeout.because(format!("the run reached limits.run.time of {}", show_duration(limits.run.time))),
        ),
    }
}
