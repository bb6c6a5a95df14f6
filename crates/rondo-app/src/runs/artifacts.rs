//! Reads what a run has made, wherever it ran. The caller has checked who may.

use std::path::Path;

use rondo_core::{
    identity::access::Denied,
    ids::RunId,
    run::{CARRIED, LFS_OBJECTS, TRANSCRIPT},
};
use rondo_store as store;
use rondo_store::{
    blobs::{Blob, LocalCopy},
    runs::StoredRun,
};

use super::carried;
use crate::{App, Result};

pub async fn open(app: &App, run: RunId, name: &str, offset: u64) -> Result<Blob> {
    Ok(try_open(app, run, name, offset).await?.ok_or(Denied::NotFound("artifact"))?)
}

/// Reads up to `limit` bytes of a transcript from `offset` on. The finished transcript goes on from the live one.
pub async fn transcript(app: &App, run: RunId, offset: u64, limit: u64) -> Result<Vec<u8>> {
    if let Some(finished) = try_open(app, run, TRANSCRIPT, offset).await? {
        return Ok(finished.read(limit).await?);
    }
    let mut live = match app.settings.has_workers {
        true => store::cluster::live_logs::read(&mut app.read(), run, offset).await?,
        false => {
            read(Blob::of_file(&app.data.0.join(format!("runs/{run}/{TRANSCRIPT}")), offset).await?, limit).await?
        }
    };
    live.truncate(limit as usize);
    // The run may have finished between the two looks.
    if live.is_empty() { read(try_open(app, run, TRANSCRIPT, offset).await?, limit).await } else { Ok(live) }
}

pub async fn try_open(app: &App, run: RunId, name: &str, offset: u64) -> Result<Option<Blob>> {
    let Some(key) = blob_key(app, run, name).await? else { return Ok(None) };
    match app.blobs.open(&key, offset).await? {
        None if name == CARRIED => Ok(carried::rebuild(app, run).await?.map(|patch| Blob::of_bytes(patch, offset))),
        blob => Ok(blob),
    }
}

/// A run's carried patch may point to the LFS objects of earlier runs, so it has those too.
async fn blob_key(app: &App, run: RunId, name: &str) -> Result<Option<String>> {
    let db = &mut app.read();
    let own = store::runs::artifacts::blob_key(db, run, name).await?;
    if own.is_some() || !Path::new(name).starts_with(LFS_OBJECTS) {
        return Ok(own);
    }
    let Some(run) = store::runs::find(db, run).await?.filter(|run| run.definition.carry) else { return Ok(None) };
    let of_loop = store::runs::artifacts::lfs_objects(db, run.loop_id).await?;
    Ok(of_loop.into_iter().find(|(other, _)| other == name).map(|(_, key)| key))
}

async fn read(blob: Option<Blob>, limit: u64) -> Result<Vec<u8>> {
    let Some(blob) = blob else { return Ok(Vec::new()) };
    Ok(blob.read(limit).await?)
}

/// Gives a file on this machine that holds one of a run's artifacts, unless the run has none of that name.
pub async fn local_copy(app: &App, run: RunId, name: &str) -> Result<Option<LocalCopy>> {
    match store::runs::artifacts::blob_key(&mut app.read(), run, name).await? {
        Some(key) => Ok(app.blobs.local_copy(&key).await?),
        None => Ok(None),
    }
}

/// Gives such a file for each of the run's artifacts in one folder.
pub async fn local_copies(app: &App, run: RunId, folder: &str) -> Result<Vec<LocalCopy>> {
    let mut copies = Vec::new();
    for artifact in store::runs::artifacts::list(&mut app.read(), run).await? {
        if Path::new(&artifact.name).starts_with(folder) {
            copies.extend(local_copy(app, run, &artifact.name).await?);
        }
    }
    Ok(copies)
}

pub async fn delete(app: &App, run: &StoredRun, name: &str) -> Result<()> {
    let mut tx = app.write(run.home).await?;
    let keys = store::runs::artifacts::delete(&mut tx, run.id, Some(name)).await?;
    tx.commit().await?;
    for key in keys {
        app.blobs.remove(&key).await?;
    }
    Ok(())
}
