//! The archive from which a run can go on, on another worker. It is sealed, because a workspace may hold secrets.

use std::{fs::File, path::Path};

use rondo_core::ids::RunId;
use tempfile::TempPath;
use uuid::Uuid;

use crate::{Result, Store, blobs::Blobs, db::sql::sql};

/// Replaces the run's earlier checkpoint.
pub async fn save(store: &Store, blobs: &Blobs, run: RunId, archive: File) -> Result<()> {
    let key = format!("checkpoints/{run}/{}", Uuid::now_v7());
    let _removed_unless_sent = blobs.is_remote().then(|| TempPath::try_from_path(blobs.path(&key))).transpose()?;
    let writer = blobs.clone();
    let cipher = store.cipher().clone();
    let label = key.clone();
    let seal = move || writer.put_with(&label, |sealed| Ok(cipher.seal_stream(&label, archive, sealed)?));
    tokio::task::spawn_blocking(seal).await??;
    blobs.publish(&key).await?;
    let earlier = current(store, run).await?;
    sql!("UPDATE runs SET checkpoint = $2 WHERE id = $1", run, key).run_alone(store).await?;
    if let Some(earlier) = earlier { blobs.remove(&earlier).await } else { Ok(()) }
}

/// Writes the run's checkpoint to a file, and tells whether it has one.
pub async fn load(store: &Store, blobs: &Blobs, run: RunId, into: &Path) -> Result<bool> {
    let Some(key) = current(store, run).await? else { return Ok(false) };
    let Some(sealed) = blobs.local_copy(&key).await? else { return Ok(false) };
    let cipher = store.cipher().clone();
    let source = File::open(&sealed.path)?;
    let archive = File::create(into)?;
    tokio::task::spawn_blocking(move || cipher.open_stream(&key, source, archive)).await?.map(|()| true)
}

pub async fn delete_all(blobs: &Blobs, run: RunId) -> Result<()> {
    blobs.remove_folder(&format!("checkpoints/{run}")).await
}

async fn current(store: &Store, run: RunId) -> Result<Option<String>> {
    sql!("SELECT checkpoint FROM runs WHERE id = $1", run).one(&mut store.read()).await
}
