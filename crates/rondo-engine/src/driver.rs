//! Takes one run from its stored progress to its end, committing after every step.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use rondo_core::{
    admission,
    ids::ProjectId,
    progress::{Progress, Report, Step},
    run::{Ending, Park, Reason, RunStatus},
    units::show_duration,
};
use rondo_store::StoredRun;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Control, Engine,
    journal::Journal,
    steps::{Halt, Steps},
    transcript::Transcript,
    workspace::Workspace,
};

pub(crate) async fn drive(
    engine: &Engine,
    run: StoredRun,
    workspace: Workspace,
    control: Control,
) -> Result<RunStatus> {
    let mut progress = run.progress.clone();
    let (time_left, timeout) = time_left(&run, engine);
    if time_left.is_zero() {
        control.halt(timeout.clone());
    }
    let timer = control.clone();
    let _timer = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(time_left).await;
        timer.halt(timeout);
    }));

    let transcript = Transcript::open(&workspace.transcript(), run.definition.limits.run.log)?;
    let journal = Arc::new(Journal::new(control.clone(), transcript, &progress));
    let steps = Steps { engine, run: Arc::new(run), workspace, control, journal };
    loop {
        let began = Instant::now();
        let Some(report) = take_step(&steps, &progress).await else {
            return steps.finish(&progress).await.map(|()| RunStatus::Finished);
        };
        progress.elapsed += began.elapsed();
        if let Some(park) = parked(&steps, &report) {
            steps.journal.copy_to(&mut progress);
            steps.journal.close(&format!("\n== Waiting until {}: {}\n", park.until, park.ending().detail))?;
            return engine.store.park_run(steps.run.id, &progress, &park).await.map(|()| RunStatus::Queued);
        }
        progress.advance(report, &steps.run.definition);
        steps.journal.copy_to(&mut progress);
        engine.store.save_progress(steps.run.id, &progress).await?;
    }
}

/// A served run that a provider turned away goes back to the queue, and later takes the same step again.
fn parked(steps: &Steps<'_>, report: &Report) -> Option<Park> {
    let (Report::Attempted { failure: Some(ending), .. } | Report::Halted(ending)) = report else { return None };
    steps.journal.rejection().filter(|park| park.reason == ending.reason && steps.run.project != ProjectId::FOREGROUND)
}

/// Gives nothing once only finishing is left.
async fn take_step(steps: &Steps<'_>, progress: &Progress) -> Option<Report> {
    let report = match (progress.step, steps.unless_halted()) {
        (Step::Finish, _) => return None,
        (Step::Collect, _) => steps.collect().await,
        (Step::Prepare | Step::Attempt | Step::Check | Step::Measure | Step::Review, Err(halt)) => Err(halt),
        (Step::Prepare, Ok(())) => steps.prepare().await,
        (Step::Attempt, Ok(())) => steps.attempt(progress).await,
        (Step::Check, Ok(())) => steps.check(progress).await,
        (Step::Measure, Ok(())) => steps.measure(steps.run.definition.metric.as_ref()?, progress).await,
        (Step::Review, Ok(())) => steps.review(steps.run.definition.reviewer.as_ref()?, progress).await,
    };
    Some(report.unwrap_or_else(|Halt(ending)| Report::Halted(ending)))
}

/// How long the run may still take, and how it ends after that.
fn time_left(run: &StoredRun, engine: &Engine) -> (Duration, Ending) {
    let limits = &run.definition.limits;
    let of_run = limits.run.time.saturating_sub(run.progress.elapsed);
    let of_loop = admission::deadline(limits, run.loop_created_at)
        .map(|end| end.duration_since(engine.clock.now()).try_into().unwrap_or_default());
    match of_loop {
        Some(left) if left < of_run => (left, Reason::Timeout.because("the loop reached limits.total.time")),
        _ => (
            of_run,
            Reason::Timeout.because(format!("the run reached limits.run.time of {}", show_duration(limits.run.time))),
        ),
    }
}
