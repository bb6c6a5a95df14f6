//! Lets a run go on, on a worker that has never had its workspace.

use std::pin::pin;

use anyhow::Result;
use rondo_core::run::progress::{Progress, Step};
use rondo_sandbox::remove_tree;
use rondo_store as store;

use super::{Halt, Steps, collect::fingerprint};
use crate::{checkpoint::Taken, outputs::Outputs, workspace::Space};

impl Steps<'_> {
    /// Does nothing in a server's own run. A failure costs work only if the worker is lost too, so the run goes on.
    pub(crate) async fn save_checkpoint(&self, taken: Taken, stop: impl Future) {
        if self.runner.assigned.is_some()
            && let Err(error) = self.runner.save_checkpoint(&self.run, taken, pin!(stop)).await
        {
            tracing::warn!(run_id = %self.run.id, "no checkpoint was saved: {}", self.journal.mask.text(&format!("{error:#}")));
        }
    }

    /// Makes the run's empty folder what `progress` needs, and takes that back to where the last checkpoint is.
    pub(crate) async fn move_in(&self, progress: &mut Progress, stint: u64) -> Result<()> {
        let store = &self.runner.app.store;
        let workspace = &self.workspace;
        let mut is_whole = progress.step == Step::Prepare;
        if !is_whole {
            let has_checkpoint = self.runner.load_checkpoint(&self.run).await?;
            self.journal.step("Going on after a move to another worker");
            self.unpack_alone().await?;
            let outputs = Outputs::read(&workspace.out(), &workspace.report(), &self.journal.mask);
            let is_behind =
                progress.step == Step::Collect || fingerprint(workspace, &outputs) != progress.work.fingerprint;
            if progress.attempts > 0 && (is_behind || progress.step == Step::Attempt) {
                progress.rewind();
                self.journal.note(match has_checkpoint {
                    true => "the run has moved to another worker, with its work up to the last checkpoint".into(),
                    false => "the run has moved to another worker, before any of its work was in a checkpoint".into(),
                });
            }
        }
        if matches!(progress.step, Step::Attempt | Step::Check | Step::Measure | Step::Review | Step::Evidence) {
            match self.rebuild().await {
                Ok(()) => {
                    progress.prepared.iter_mut().for_each(|prepared| prepared.installed = self.outfit().clone());
                    is_whole = true;
                }
                Err(halt) => {
                    self.control.halt(self.ending_of(halt)?);
                    self.unpack_alone().await?;
                }
            }
        }
        self.journal.copy_to(progress);
        store::cluster::assignments::record_workspace(store, self.run.id).await?;
        store::runs::save_progress(store, self.run.id, progress).await?;
        Ok(if is_whole { workspace.mark_as_built_in(stint) } else { Ok(()) }?)
    }

    /// With no checkout around it, which is enough to deliver the work and to keep it.
    async fn unpack_alone(&self) -> Result<()> {
        let workspace = &self.workspace;
        let sandboxes = &self.runner.sandboxes;
        for leftover in [workspace.space(Space::Agent), workspace.vault()] {
            remove_tree(&leftover).await?;
        }
        workspace.make(Space::Agent, sandboxes)?;
        [workspace.out(), workspace.vault()].iter().try_for_each(|folder| sandboxes.make_folder(folder))?;
        self.runner.unpack_checkpoint(&self.run).await
    }

    async fn rebuild(&self) -> Result<(), Halt> {
        self.unless_halted()?;
        self.set_up_workspace().await?;
        self.remember_setup().await?;
        self.runner.unpack_checkpoint(&self.run).await?;
        self.build(self.workspace.for_script("take_over", Space::Agent)).await
    }
}
