//! Gives a candidate a workspace of its own, which is a copy of the run's as the stages before have left it.

use std::fs::File;

use rondo_core::run::progress::StepReport;
use rondo_sandbox::remove_tree;

use crate::{
    steps::{commands::run_build_script, context::RunContext, error::StepError, spaces},
    workspace::{OUT, Space, specs},
};

pub(crate) async fn prepare_candidate(context: &RunContext<'_>) -> Result<StepReport, StepError> {
    copy_from_run(context).await?;
    File::create(context.workspace.filled_mark())?;
    Ok(StepReport::Copied)
}

pub(super) async fn copy_from_run(context: &RunContext<'_>) -> Result<(), StepError> {
    let workspace = &context.workspace;
    let of_run = workspace.of_whole_run();
    make_empty_folders(context).await?;
    let is_reused = of_run.folder_of(Space::Agent).has_manifest() && spaces::renew(context, Space::Agent).await?;
    if is_reused {
        // If this candidate wins, a later stage's candidates copy what it has changed since the base.
        spaces::seal(context, Space::Agent).await?;
    }
    context.runner.sandboxes.make_folder(&workspace.out())?;
    run_build_script(context, specs::for_script(&of_run, "open_space", Space::Agent)).await?;
    let spec = specs::for_building(workspace, "copy_for_candidate", Space::Agent).writable(workspace.out(), OUT);
    let spec = spec.read_only(of_run.space(Space::Agent), "/rondo/from").read_only(of_run.vault(), "/rondo/from-vault");
    run_build_script(context, spaces::with_setup(context, spec).env("IS_REUSED", if is_reused { "1" } else { "" }))
        .await
}

/// Replaces the agent's folders and the vault with empty ones.
pub(super) async fn make_empty_folders(context: &RunContext<'_>) -> anyhow::Result<()> {
    let workspace = &context.workspace;
    let sandboxes = &context.runner.sandboxes;
    workspace.retire(Space::Agent).await?;
    remove_tree(&workspace.vault()).await?;
    workspace.make(Space::Agent, sandboxes)?;
    Ok([workspace.out(), workspace.vault()].iter().try_for_each(|folder| sandboxes.make_folder(folder))?)
}
