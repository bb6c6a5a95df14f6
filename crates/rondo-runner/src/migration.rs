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

use crate::{
    Runner,
    logs::live_log,
    workspace::{CheckpointSource, Workspace, checkpoint, kept_work},
};

/// The counts of what has been copied and has read back the same. The serialised names are public.
#[derive(Serialize)]
pub struct Migrated {
    pub rows: u64,
    pub blobs: u64,
    /// The number of runs that had not finished, and that go on with the workers.
    pub unfinished_runs: u64,
}

/// Copies the installation in the folder `data` to the given storage, and marks the folder as migrated.
pub async fn migrate(data: &Path, to: Storage) -> Result<Migrated> {
    let missing = format!("there is no installation in {}", data.display());
    ensure!(DataFolder(data.to_owned()).database().exists(), Problem::new(missing, "name its data folder with --data"));
    let runner = Runner::new(App::open(data, Options::default()).await?)?;
    let migrated = copy_installation(&runner, to).await;
    runner.close().await;
    migrated
}

async fn copy_installation(runner: &Runner, to: Storage) -> Result<Migrated> {
    let data = &runner.app.data;
    let _lock = data.lock_alone()?;
    let (target, blobs) = to.open(data).await?;
    store::cluster::transfer::check_empty(&mut target.read()).await.map_err(rondo_app::Error::from)?;
    data.remove_drafts(false).await?;
    let unfinished = store::runs::under_way(&mut runner.app.read()).await?;
    for id in &unfinished {
        let run = runs::load(&runner.app, *id).await?;
        save_unfinished(runner, &run).await.with_context(|| format!("cannot save the work of the run {id}"))?;
    }
    for id in store::loops::with_kept_work(&mut runner.app.read()).await? {
        if let Some(kept) =
            store::loops::load(&mut runner.app.read(), id).await?.state.kept.filter(|kept| runner.app.mirrors.has(kept))
        {
            kept_work::publish(runner, id, &kept).await?;
        }
    }
    let copied = copy_blobs(runner, &blobs).await?;
    let rows =
        store::cluster::transfer::copy(&runner.app.store, &target, &blobs).await.map_err(rondo_app::Error::from)?;
    File::create(data.migration_mark())?.sync_all()?;
    File::open(&data.0)?.sync_all()?;
    Ok(Migrated { rows, blobs: copied, unfinished_runs: unfinished.len() as u64 })
}

/// Saves a run's transcript and work, and leaves the run as if its worker had been lost.
async fn save_unfinished(runner: &Runner, run: &StoredRun) -> Result<()> {
    let store = &runner.app.store;
    let workspace = Workspace::for_run(runner, run);
    if run.status == RunStatus::Running {
        budget::abandon_calls(&runner.app, run.id).await?;
    }
    live_log::share(store, run.id, &workspace.transcript()).await?;
    let candidates = store::runs::candidates::list(&mut runner.app.read(), run.id).await?;
    let of_candidates = candidates.iter().map(|it| (workspace.for_candidate(it.number), it.progress.step));
    for (workspace, step) in of_candidates.chain([(workspace.clone(), run.progress.step)]).collect::<Vec<_>>() {
        if step != Step::Prepare && workspace.out().exists() {
            let is_uncollected = matches!(step, Step::Attempt | Step::Collect);
            let source = if is_uncollected { CheckpointSource::AgentFiles } else { CheckpointSource::Vault };
            workspace.ensure_history(runner).await?;
            checkpoint::save(runner, run.id, &workspace, source, pin!(future::pending::<()>())).await?;
        }
    }
    Ok(store::cluster::assignments::disown_workspace(store, run.id).await?)
}

async fn copy_blobs(runner: &Runner, target: &Blobs) -> Result<u64> {
    for entry in fs::read_dir(runner.app.data.skills())? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if target.is_remote() && !name.starts_with(DRAFT) {
            skill_files::pack(&runner.app, &name).await?;
        }
    }
    let mut copied = 0;
    for folder in DataFolder::BLOB_FOLDERS {
        copied += target.import(folder).await?;
    }
    Ok(copied)
}
