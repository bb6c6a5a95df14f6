//! Lets a run and its candidates go on with a worker that has never had their workspaces.

use std::fs::{self, File};

use anyhow::Result;
use rondo_core::run::progress::{Progress, Step};
use rondo_store as store;

use super::{
    candidate::{copy_from_run, make_empty_folders},
    earlier_work::take_over,
    prepare::{remember_setup, set_up_workspace},
};
use crate::{
    steps::{
        collect::work_fingerprint, commands::run_build_script, context::RunContext, conversation, error::StepError,
    },
    workspace::{OUT, Outputs, Space, checkpoint, specs},
};

/// Fills the run's empty folder with what its next step needs, and rewinds `progress` if the last checkpoint is
/// behind it.
pub(crate) async fn restore_on_worker(context: &RunContext<'_>, progress: &mut Progress, epoch: u64) -> Result<()> {
    let mut is_complete = progress.step == Step::Prepare;
    if !is_complete {
        go_back_to_checkpoint(context, progress).await?;
    }
    let needs_checkout = match progress.step {
        Step::Compete | Step::Attempt | Step::Check | Step::Measure | Step::Review | Step::Evidence => true,
        Step::Prepare | Step::Collect | Step::Approve | Step::Deliver | Step::Finish => false,
    };
    if needs_checkout && or_halt(context, progress, rebuild_run(context, progress).await).await? {
        progress.prepared.iter_mut().for_each(|prepared| prepared.installed = context.installed().clone());
        is_complete = true;
    }
    context.journal.copy_to(progress);
    store::cluster::assignments::record_workspace(&context.runner.app.store, context.run.id).await?;
    context.save_progress(progress).await?;
    Ok(if is_complete { context.workspace.mark_as_built_in_epoch(epoch) } else { Ok(()) }?)
}

/// Does the same for a candidate that has begun, unless this machine has its workspace. The run's must be there.
pub(crate) async fn restore_candidate(context: &RunContext<'_>, progress: &mut Progress) -> Result<()> {
    if progress.attempts == 0 || context.workspace.filled_mark().exists() {
        return Ok(());
    }
    let has_checkpoint = go_back_to_checkpoint(context, progress).await?;
    or_halt(context, progress, rebuild_candidate(context, progress, has_checkpoint).await).await?;
    context.save_progress(progress).await?;
    Ok(File::create(context.workspace.filled_mark()).map(drop)?)
}

/// Unpacks the last checkpoint and steps `progress` back to it. Tells whether there is one.
async fn go_back_to_checkpoint(context: &RunContext<'_>, progress: &mut Progress) -> Result<bool> {
    let workspace = &context.workspace;
    let definition = &context.run.definition;
    let has_checkpoint =
        checkpoint::load(context.runner, workspace, checkpoint::kind_for(workspace), context.run.id).await?;
    context.journal.step("Going on after a move to another worker");
    unpack_without_checkout(context, progress).await?;
    let outputs = Outputs::read(&workspace.out(), &workspace.report(), &context.journal.mask);
    let is_same = work_fingerprint(workspace, &outputs) == progress.work.fingerprint;
    if progress.attempts > 0 && (!is_same || matches!(progress.step, Step::Attempt | Step::Collect)) {
        let saved_stage = fs::read_to_string(workspace.latest_stage()).ok().and_then(|stage| stage.parse().ok());
        let first_own = (0..progress.stage).find(|stage| progress.attempts_in(*stage) > 0);
        let lost_from = saved_stage.or(first_own).filter(|_| !is_same);
        progress.rewind(lost_from.unwrap_or(progress.stage), definition);
        context.journal.note(match has_checkpoint {
            true => "the run has moved to another worker, with its work up to the last checkpoint".into(),
            false => "the run has moved to another worker, before any of its work was in a checkpoint".into(),
        });
    }
    Ok(has_checkpoint)
}

/// Tells whether a workspace could be built. If not, the work ends, and keeps what its checkpoint holds.
async fn or_halt(context: &RunContext<'_>, progress: &Progress, built: Result<(), StepError>) -> Result<bool> {
    let Err(error) = built else { return Ok(true) };
    context.control.halt(context.ending_of(error)?);
    unpack_without_checkout(context, progress).await.map(|()| false)
}

/// Unpacks the checkpoint with no checkout around it, which is enough to deliver the work and to keep it.
async fn unpack_without_checkout(context: &RunContext<'_>, progress: &Progress) -> Result<()> {
    make_empty_folders(context).await?;
    unpack(context, progress).await
}

async fn unpack(context: &RunContext<'_>, progress: &Progress) -> Result<()> {
    conversation::mark_beginning(context, progress.latest_agent(&context.run.definition).map(|agent| &agent.config))?;
    checkpoint::unpack(context.runner, &context.workspace).await
}

async fn rebuild_run(context: &RunContext<'_>, progress: &Progress) -> Result<(), StepError> {
    context.unless_halted()?;
    set_up_workspace(context).await?;
    remember_setup(context).await?;
    unpack(context, progress).await?;
    take_over(context).await
}

async fn rebuild_candidate(
    context: &RunContext<'_>,
    progress: &Progress,
    has_checkpoint: bool,
) -> Result<(), StepError> {
    let workspace = &context.workspace;
    context.unless_halted()?;
    copy_from_run(context).await?;
    if !has_checkpoint {
        return Ok(());
    }
    run_build_script(
        context,
        specs::for_script(workspace, "undo_changes", Space::Agent).writable(workspace.out(), OUT),
    )
    .await?;
    unpack(context, progress).await?;
    take_over(context).await
}
