//! Takes one run from its stored progress to its end, committing after every step.

use std::{
    future,
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use rondo_app::runs;
use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::HOST_IMAGE,
    outcome::Reason,
    run::{
        RunStatus, TRANSCRIPT,
        backoff::Backoff,
        event::Event,
        progress::{Progress, Step},
    },
};
use rondo_store as store;
use rondo_store::runs::StoredRun;

use super::{
    contest::compete,
    one_step::{commit, observed, take_delivery_step, take_next_step, try_checkpoint},
    timer::start_timer,
};
use crate::{
    Control, Runner,
    delivery::Delivered,
    logs::{Journal, Transcript, live_log},
    step_outcome::StepOutcome,
    steps::{self, RunContext, restore_on_worker},
    workspace::{CheckpointSource, Workspace},
};

/// Takes the run's steps until it has finished, or must wait in the queue or for approval, and gives its status then. A
/// run that is still running then is to begin again on another base.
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
            resources.agents = earlier.agents;
            resources.image = Some(earlier.provisions.image.map_or(HOST_IMAGE.to_owned(), |image| image.pinned));
        }
    }
    if progress.has_waited {
        reopen_transcript(runner, &run, &workspace).await?;
    }
    let has_begun = workspace.transcript().metadata().is_ok_and(|file| file.len() > 0);
    let transcript = Transcript::open(&workspace.transcript(), run.definition.limits.run.log)?;
    let _sharing =
        assigned.map(|_| live_log::share_continuously(runner.app.store.clone(), run.id, workspace.transcript()));
    let journal = Arc::new(Journal::new(control.clone(), transcript, resources.mask(), &progress));
    if has_begun && progress.step != Step::Finish && !progress.is_work_only_in_artifacts() && !progress.is_moved {
        // The interruption may have left a line unfinished, and a step needs an empty line before it.
        journal.record(Event::Output("\n".into()));
        journal.step("The run was interrupted by a restart or a wait, and takes up its last step again");
    }
    let installed = installed.map_or_else(OnceLock::new, OnceLock::from);
    let context = &RunContext {
        runner,
        run: Arc::new(run),
        resources,
        installed,
        setup_in_use: OnceLock::new(),
        next_sandbox: Default::default(),
        workspace,
        control,
        journal,
        deadline: None,
    };
    context.hold_cache().await?;
    if let Some(assigned) = arriving {
        let _timer = start_timer(runner, &context.run, &progress, &context.control);
        Box::pin(restore_on_worker(context, &mut progress, assigned.assignment.epoch)).await?;
    }
    if progress.step != Step::Prepare {
        context.workspace.ensure_history(runner).await?;
    }
    while !matches!(progress.step, Step::Approve | Step::Finish) {
        let taken = progress.step;
        let stage = progress.stage;
        let outcome = match taken {
            Step::Compete => observed(runner, taken, Box::pin(compete(context, &mut progress))).await?,
            Step::Deliver => match observed(runner, taken, take_delivery_step(context, &mut progress)).await? {
                Delivered::Step(outcome) => outcome,
                Delivered::NotYet(moved) => {
                    context.journal.copy_to(&mut progress);
                    return Box::pin(steps::start_over(context, &progress, &moved)).await.map(|()| RunStatus::Running);
                }
            },
            _ => observed(runner, taken, take_next_step(context, &mut progress)).await?,
        };
        let report = match outcome {
            StepOutcome::Done(report) => report,
            StepOutcome::Wait(backoff) => {
                return requeue(context, progress, &backoff).await.map(|()| RunStatus::Queued);
            }
        };
        progress.advance(report, &context.run.definition);
        if progress.can_take_message_after(taken) && has_untaken_message(context).await? {
            progress.go_back_for_message(stage, &context.run.definition);
        } else if progress.step == Step::Approve && progress.accepted.is_some() && is_only_tried_out(&context.run) {
            progress.step = Step::Deliver;
        }
        context.journal.copy_to(&mut progress);
        // Finishing stores the progress too, and after a crash before that the work is only collected again.
        if taken == Step::Collect && progress.step == Step::Finish {
            break;
        }
        commit(context, taken, &progress).await?;
        if taken == Step::Compete {
            context.workspace.remove_candidates().await?;
        }
    }
    let status = match progress.step {
        Step::Approve => observed(runner, Step::Approve, steps::wait_for_approval(context, &progress)).await?,
        _ => observed(runner, Step::Finish, steps::finish(context, &progress)).await.map(|()| RunStatus::Finished)?,
    };
    // A process that has outlived its sandbox could still write to a space.
    if progress.ending.as_ref().is_none_or(|ending| ending.reason != Reason::StopUnconfirmed) {
        Box::pin(steps::give_back(context)).await;
    }
    Ok(status)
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
