//! Removes the folders that finished runs have left, because they hold work that is in no patch.

use anyhow::Result;
use rondo_core::run::RunStatus;
use rondo_sandbox::{remove_tree, time_since_change};
use rondo_store::{self as store, runs::StoredRun};

use crate::{machine::Runner, workspace::Workspace};

/// Removes the files that a run's patch left out, once they are old. A workspace whose work could not be collected at
/// all is undelivered work, and never expires.
pub(super) async fn remove_expired(runner: &Runner) -> Result<()> {
    let age = runner.app.settings.retention.workspaces;
    remove_where(runner, |run, workspace| {
        let has_result = run.progress.ending.as_ref().is_some_and(|ending| ending.reason.outcome().is_good());
        let is_old = time_since_change(&workspace.keep_mark()).is_some_and(|kept_for| kept_for >= age);
        is_old && (has_result || workspace.is_kept_for_left_out_files())
    })
    .await
}

/// Removes what a `rondo try` or a `rondo shell` has left by being killed.
pub(super) async fn remove_abandoned_trials(runner: &Runner) -> Result<()> {
    for id in runner.trial_locks.runs_with_folders()? {
        // A folder that has only just been made may not be locked yet.
        let is_new = time_since_change(&runner.trial_locks.folder(id)).is_none_or(|age| age.as_secs() < 1);
        if !is_new && runner.trial_locks.is_abandoned(id) {
            remove_tree(&runner.trial_locks.folder(id)).await?;
        }
    }
    Ok(())
}

/// Removes every folder of a finished run, with whatever work is only there.
pub async fn remove_undelivered(runner: &Runner) -> Result<()> {
    remove_where(runner, |_, _| true).await
}

async fn remove_where(runner: &Runner, is_unwanted: impl Fn(&StoredRun, &Workspace) -> bool) -> Result<()> {
    for id in runner.run_locks.runs_with_folders()? {
        let run = store::runs::find(&mut runner.app.read(), id).await?;
        let Some(run) = run.filter(|run| run.status == RunStatus::Finished) else { continue };
        let workspace = Workspace::for_run(runner, &run);
        if is_unwanted(&run, &workspace)
            && let Ok(Some(_lock)) = runner.run_locks.try_lock(id)
        {
            remove_tree(&workspace.root).await?;
        }
    }
    Ok(())
}
