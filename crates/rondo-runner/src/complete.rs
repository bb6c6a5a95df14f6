//! Takes a claimed run to its end and removes its folder, wherever the run is.

use std::pin::Pin;

use anyhow::{Context, Result};
use rondo_app::{resources::resolve, runs};
use rondo_core::{
    outcome::Reason,
    run::{RunStatus, progress::Step},
};
use rondo_sandbox::remove_tree;
use rondo_store::runs::StoredRun;

use crate::{Control, Runner, carry::carries_in_mirror, driver, runner::unless_cut_off};

impl Runner {
    /// Tells whether this call finished the run. The future is boxed, so that all of a run's steps are compiled once.
    pub(crate) fn complete(
        &self,
        run: StoredRun,
        control: Control,
    ) -> Pin<Box<dyn Future<Output = Result<bool>> + Send + '_>> {
        Box::pin(self.drive_and_remove(run, control))
    }

    async fn drive_and_remove(&self, mut run: StoredRun, control: Control) -> Result<bool> {
        let id = run.id;
        let is_beginning = run.status == RunStatus::Running && run.progress.step == Step::Prepare;
        if carries_in_mirror(&run)
            && is_beginning
            && let Err(error) = self.start_from_kept(&mut run).await
        {
            control.halt(Reason::SetupFailed.because(unless_cut_off(error)?));
        }
        let workspace = self.workspace(&run);
        let folder = workspace.root.clone();
        let keep_mark = workspace.keep_mark();
        if run.status == RunStatus::Queued {
            return Ok(false);
        }
        let is_unfinished = run.status == RunStatus::Running;
        if is_unfinished {
            let status = if run.progress.is_redelivery {
                driver::redeliver(self, run, control).await
            } else {
                let (resources, problem) = resolve::for_run(&self.app, &run).await?;
                problem.into_iter().for_each(|problem| control.halt(Reason::SetupFailed.because(problem.to_string())));
                driver::drive(self, run, resources, workspace, control).await
            };
            let context = || format!("the run {id} could not be finished; its work is in {}", folder.display());
            if status.with_context(context)? != RunStatus::Finished {
                return Ok(false);
            }
        }
        if !keep_mark.exists() {
            // The result is safe by now. What cannot be removed is tried again by the next recovery.
            let _ = remove_tree(&folder).await;
        }
        Ok(is_unfinished)
    }

    /// Removes the folders that served runs left behind when a crash came just after their end.
    pub(crate) async fn sweep(&self) -> Result<()> {
        // After an internal error, the folder may be the only copy of the work.
        let is_over = |run: &StoredRun| {
            let is_safe = run.progress.ending.as_ref().is_some_and(|end| end.reason != Reason::InternalError);
            run.home.is_served() && run.status == RunStatus::Finished && is_safe
        };
        for id in self.claims.runs_with_folders()? {
            if let Some(run) = runs::load(&self.app, id).await.ok().filter(is_over) {
                self.complete(run, Control::default()).await?;
            }
        }
        Ok(())
    }
}
