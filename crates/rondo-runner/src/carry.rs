//! The work that a loop with `carry` keeps from run to run. It lives in a mirror, and passes between workers as a bundle.

use anyhow::{Context, Result};
use rondo_core::{
    ids::LoopId,
    loops::State,
    run::{Base, CARRIED},
};
use rondo_store as store;
use rondo_store::runs::StoredRun;

use crate::Runner;

/// What is pushed is carried on its branch instead.
pub(crate) fn carries_in_mirror(run: &StoredRun) -> bool {
    let is_pushed = run.definition.deliver.pushes() && run.base.as_ref().is_some_and(|base| !base.parts.is_empty());
    run.definition.carry && !is_pushed
}

impl Runner {
    pub(crate) async fn start_from_kept(&self, run: &mut StoredRun) -> Result<()> {
        let State { kept, kept_by, .. } = store::loops::load(&mut self.app.read(), run.loop_id).await?.state;
        let is_next = |(kept, head): &(Base, &Base)| kept.repo == head.repo && head.origin.is_none();
        let Some((kept, head)) = kept.zip(run.base.as_ref()).filter(is_next) else { return Ok(()) };
        match self.carry_over(run, &kept, head).await? {
            Some(base) => store::runs::set_base(&self.app.store, run.id, run.base.insert(base)).await?,
            None => run.progress.notes.extend(kept_by.map(|earlier| {
                format!(
                    "the kept work cannot be merged with the repository, so it stays in {CARRIED} of the run {earlier}"
                )
            })),
        }
        Ok(())
    }

    /// Gives the same commit on every machine.
    pub(crate) async fn carry_over(&self, run: &StoredRun, kept: &Base, head: &Base) -> Result<Option<Base>> {
        self.app.mirrors.fetch(head).await?;
        if !self.app.mirrors.has(kept)
            && let Some(bundle) = self.app.blobs.local_copy(&bundle_key(run.loop_id, kept)).await?
            && self.app.mirrors.unbundle(kept, &bundle.path).await.is_err()
        {
            // The history that it builds on has been rewritten.
            return Ok(None);
        }
        self.app.mirrors.carry(kept, head, run.created_at).await
    }

    pub(crate) async fn publish_kept(&self, of: LoopId, kept: &Base) -> Result<()> {
        let key = bundle_key(of, kept);
        let file = self.app.blobs.path(&key);
        std::fs::create_dir_all(file.parent().context("a bundle lies in a folder")?)?;
        self.app.mirrors.bundle(kept, &file).await?;
        Ok(self.app.blobs.publish(&key).await?)
    }

    /// For what a later result has replaced.
    pub(crate) async fn withdraw_kept(&self, of: LoopId, kept: &Base) -> Result<()> {
        Ok(self.app.blobs.remove(&bundle_key(of, kept)).await?)
    }
}

fn bundle_key(of: LoopId, kept: &Base) -> String {
    format!("carried/{of}/{}", kept.commit)
}
