//! Lets a run go on with a worker that has never had its workspace.

use anyhow::Result;
use rondo_core::run::progress::{Progress, Step};
use rondo_sandbox::remove_tree;
use rondo_store::{self as store, runs::archives::Archive};

use super::{
    earlier_work::take_over,
    prepare::{mark_end_of_setup, remember_setup, set_up_workspace},
};
use crate::{
    steps::{collect::work_fingerprint, context::RunContext, error::StepError},
    workspace::{Outputs, Space, checkpoint},
};

/// Fills the run's empty folder with what its next step needs, and rewinds `progress` if the last checkpoint is
/// behind it.
pub(crate) async fn restore_on_worker(context: &RunContext<'_>, progress: &mut Progress, epoch: u64) -> Result<()> {
    let store = &context.runner.app.store;
    let workspace = &context.workspace;
    let mut is_complete = progress.step == Step::Prepare;
    if !is_complete {
        let has_checkpoint =
            checkpoint::load(context.runner, &context.run, Archive::Checkpoint, context.run.id).await?;
        context.journal.step("Going on after a move to another worker");
        unpack_without_checkout(context).await?;
        let outputs = Outputs::read(&workspace.out(), &workspace.report(), &context.journal.mask);
        let is_behind =
            progress.step == Step::Collect || work_fingerprint(workspace, &outputs) != progress.work.fingerprint;
        if progress.attempts > 0 && (is_behind || progress.step == Step::Attempt) {
            progress.rewind();
            context.journal.note(match has_checkpoint {
                true => "the run has moved to another worker, with its work up to the last checkpoint".into(),
                false => "the run has moved to another worker, before any of its work was in a checkpoint".into(),
            });
        }
    }
    if matches!(progress.step, Step::Attempt | Step::Check | Step::Measure | Step::Review | Step::Evidence) {
        match rebuild(context).await {
            Ok(()) => {
                progress.prepared.iter_mut().for_each(|prepared| prepared.installed = context.installed().clone());
                is_complete = true;
            }
            Err(error) => {
                context.control.halt(context.ending_of(error)?);
                unpack_without_checkout(context).await?;
            }
        }
    }
    context.journal.copy_to(progress);
    store::cluster::assignments::record_workspace(store, context.run.id).await?;
    store::runs::save_progress(store, context.run.id, progress).await?;
    Ok(if is_complete { workspace.mark_as_built_in_epoch(epoch) } else { Ok(()) }?)
}

/// Unpacks the checkpoint with no checkout around it, which is enough to deliver the work and to keep it.
async fn unpack_without_checkout(context: &RunContext<'_>) -> Result<()> {
    let workspace = &context.workspace;
    let sandboxes = &context.runner.sandboxes;
    for leftover in [workspace.space(Space::Agent), workspace.vault()] {
        remove_tree(&leftover).await?;
    }
    workspace.make(Space::Agent, sandboxes)?;
    [workspace.out(), workspace.vault()].iter().try_for_each(|folder| sandboxes.make_folder(folder))?;
    mark_end_of_setup(context)?;
    checkpoint::unpack(context.runner, &context.run).await
}

async fn rebuild(context: &RunContext<'_>) -> Result<(), StepError> {
    context.unless_halted()?;
    set_up_workspace(context).await?;
    remember_setup(context).await?;
    checkpoint::unpack(context.runner, &context.run).await?;
    take_over(context).await
}
