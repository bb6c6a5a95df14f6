//! Moves an embedded installation to PostgreSQL and a bucket. It removes nothing, so a try that fails can be repeated.

use std::{
    fs::{self, File},
    future,
    path::Path,
    pin::pin,
};

use anyhow::{Context, Result, ensure};
use rondo_app::{App, DataFolder, Options, Storage, budget, resources::skill_files, runs};
use rondo_core::{
    problem::Problem,
    run::{RunStatus, progress::Step},
};
use rondo_store as store;
use rondo_store::{
    blobs::{Blobs, DRAFT},
    runs::StoredRun,
};
use serde::Serialize;

use crate::{Runner, checkpoint::Taken, live_log};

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
    ensure!(DataFolder(data.to_owned()).database().exists(), Problem::new(missing, "name its data folder with --data"));
    let runner = Runner::new(App::open(data, Options::default()).await?)?;
    let migrated = runner.migrate(to).await;
    runner.close().await;
    migrated
}

impl Runner {
    async fn migrate(&self, to: Storage) -> Result<Migrated> {
        let data = &self.app.data;
        let _lock = data.lock_alone()?;
        let (target, blobs) = to.open(data).await?;
        store::cluster::transfer::check_empty(&mut target.read()).await?;
        data.remove_drafts(false).await?;
        let unfinished = store::runs::under_way(&mut self.app.read()).await?;
        for id in &unfinished {
            let run = runs::load(&self.app, *id).await?;
            self.pack_up(&run).await.with_context(|| format!("cannot save the work of the run {id}"))?;
        }
        for id in store::loops::with_kept_work(&mut self.app.read()).await? {
            if let Some(kept) =
                store::loops::load(&mut self.app.read(), id).await?.state.kept.filter(|kept| self.app.mirrors.has(kept))
            {
                self.publish_kept(id, &kept).await?;
            }
        }
        let copied = self.copy_blobs(&blobs).await?;
        let rows = store::cluster::transfer::copy(&self.app.store, &target, &blobs).await?;
        File::create(data.migration_mark())?.sync_all()?;
        File::open(&data.0)?.sync_all()?;
        Ok(Migrated { rows, blobs: copied, unfinished_runs: unfinished.len() as u64 })
    }

    /// Leaves a run as if its worker had been lost.
    async fn pack_up(&self, run: &StoredRun) -> Result<()> {
        let store = &self.app.store;
        let workspace = self.workspace(run);
        if run.status == RunStatus::Running {
            budget::abandon_calls(&self.app, run.id).await?;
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
        Ok(store::cluster::assignments::disown_workspace(store, run.id).await?)
    }

    async fn copy_blobs(&self, target: &Blobs) -> Result<u64> {
        for entry in fs::read_dir(self.app.data.skills())? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if target.is_remote() && !name.starts_with(DRAFT) {
                skill_files::pack(&self.app, &name).await?;
            }
        }
        let mut copied = 0;
        for folder in DataFolder::BLOB_FOLDERS {
            copied += target.import(folder).await?;
        }
        Ok(copied)
    }
}
