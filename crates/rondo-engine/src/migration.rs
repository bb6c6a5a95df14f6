//! Moves an embedded installation to PostgreSQL and a bucket. It removes nothing, so a try that fails can be repeated.

use std::{
    fs::{self, File},
    future,
    path::Path,
    pin::pin,
};

use anyhow::{Context, Result, ensure};
use rondo_core::{problem::Problem, progress::Step, run::RunStatus};
use rondo_gateway::Upstreams;
use rondo_store::{Blobs, DRAFT, StoredRun};
use serde::Serialize;

use crate::{
    Allowed, Clock, Engine, Storage,
    checkpoint::Taken,
    live_log,
    storage::{BLOB_FOLDERS, DATABASE},
};

pub(crate) const MARK: &str = "migrated";

/// What has been copied, and has read back the same. The serialised names are public.
#[derive(Serialize)]
pub struct Migrated {
    pub rows: u64,
    pub blobs: u64,
    /// They go on, on workers.
    pub unfinished_runs: u64,
}

pub async fn migrate(data: &Path, to: Storage) -> Result<Migrated> {
    let missing = format!("there is no installation in {}", data.display());
    ensure!(data.join(DATABASE).exists(), Problem::new(missing, "name its data folder with --data"));
    let engine =
        Engine::open(data, Storage::Embedded, Upstreams::new(|_| None), Allowed::default(), Clock::system()).await?;
    let migrated = engine.migrate(to).await;
    engine.close().await;
    migrated
}

impl Engine {
    async fn migrate(&self, to: Storage) -> Result<Migrated> {
        let _lock = self.take_folder()?;
        let (target, blobs) = to.open(&self.data).await?;
        target.check_empty().await?;
        self.remove_drafts().await?;
        let unfinished = self.store.runs_under_way().await?;
        for id in &unfinished {
            let run = self.store.stored_run(*id).await?;
            self.pack_up(&run).await.with_context(|| format!("cannot save the work of the run {id}"))?;
        }
        for id in self.store.loops_that_carry().await? {
            if let Some(kept) = self.store.stored_loop(id).await?.state.kept.filter(|kept| self.mirrors.has(kept)) {
                self.publish_kept(id, &kept).await?;
            }
        }
        let copied = self.copy_blobs(&blobs).await?;
        let rows = self.store.copy_into(&target, &blobs).await?;
        File::create(self.data.join(MARK))?.sync_all()?;
        File::open(&self.data)?.sync_all()?;
        Ok(Migrated { rows, blobs: copied, unfinished_runs: unfinished.len() as u64 })
    }

    /// Or the same loops would fire in two places.
    pub(crate) fn check_not_migrated(&self) -> Result<()> {
        let mark = self.data.join(MARK);
        let remedy = format!("give `rondo serve` --database and --temporal, or remove {} to go back", mark.display());
        ensure!(!mark.exists(), Problem::new("this installation has moved to PostgreSQL", remedy));
        Ok(())
    }

    /// Leaves a run as if its worker had been lost.
    async fn pack_up(&self, run: &StoredRun) -> Result<()> {
        let store = &self.store;
        let workspace = self.workspace(run);
        if run.status == RunStatus::Running {
            store.abandon_calls(run.id).await?;
        }
        live_log::share(store, run.id, &workspace.transcript()).await?;
        if run.progress.step != Step::Prepare && workspace.out().exists() {
            let taken = if matches!(run.progress.step, Step::Attempt | Step::Collect) {
                Taken::Aside
            } else {
                Taken::AsCollected
            };
            self.save_checkpoint(run, taken, pin!(future::pending::<()>())).await?;
        }
        store.disown_workspace(run.id).await
    }

    async fn copy_blobs(&self, target: &Blobs) -> Result<u64> {
        for entry in fs::read_dir(self.skills())? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if target.is_remote() && !name.starts_with(DRAFT) {
                self.pack_skill(&name).await?;
            }
        }
        let mut copied = 0;
        for folder in BLOB_FOLDERS {
            copied += target.import(folder).await?;
        }
        Ok(copied)
    }
}
