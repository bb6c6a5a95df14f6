//! The list of what each run has made. The bytes are blobs.

use rondo_core::{
    ids::{LoopId, RunId},
    run::Artifact,
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(Artifact { name, kind, bytes, made_by, stage, candidate });

from_row! {
    /// Where a run's `carried.patch` is stored.
    #[derive(PartialEq)]
    pub struct CarriedPatch {
        pub run_id: RunId,
        /// The key of its blob while it is whole.
        pub key: String,
        pub bytes: u64,
        /// The later run from whose patch it is stored as a delta, unless it is whole.
        pub based_on: Option<RunId>,
    }
}

const CARRIED_PATCHES: &str =
    "SELECT run_id, folder || '/' || name AS key, bytes, based_on FROM artifacts WHERE name = 'carried.patch'";

/// Gives the key of the folder for the artifacts that this store is about to record. Each assignment has its own, so
/// that a superseded worker cannot write over its successor's.
pub fn folder(store: &Store, run: RunId) -> String {
    match store.assignment().map(|assignment| assignment.epoch) {
        Some(epoch @ 2..) => format!("artifacts/{run}.{epoch}"),
        _ => format!("artifacts/{run}"),
    }
}

pub async fn insert(tx: &mut Tx, run: RunId, folder: &str, artifact: &Artifact) -> Result<()> {
    sql!(
        "INSERT INTO artifacts (run_id, position, name, kind, bytes, made_by, folder, stage, candidate)
          VALUES ($1, (SELECT COALESCE(MAX(position) + 1, 0) FROM artifacts WHERE run_id = $1), $2, $3, $4, $5, $6,
                  $7, $8)",
        run,
        artifact.name,
        artifact.kind,
        artifact.bytes,
        artifact.made_by,
        folder,
        artifact.stage,
        artifact.candidate
    )
    .run(tx)
    .await
}

/// Deletes from the list all of a run's artifacts but its candidates', or `only` the one of that name, and gives the keys
/// of their blobs.
pub async fn delete(tx: &mut Tx, run: RunId, only: Option<&str>) -> Result<Vec<String>> {
    sql!(
        "DELETE FROM artifacts WHERE run_id = $1 AND name = COALESCE($2, name) AND name NOT LIKE 'by-candidate/%'
          RETURNING folder || '/' || name AS blob",
        run,
        only
    )
    .all(tx)
    .await
}

pub async fn list(db: &mut Conn, run: RunId) -> Result<Vec<Artifact>> {
    sql!("SELECT * FROM artifacts WHERE run_id = $1 ORDER BY position", run).all(db).await
}

/// Gives the key under which an artifact's bytes are stored.
pub async fn blob_key(db: &mut Conn, run: RunId, name: &str) -> Result<Option<String>> {
    sql!("SELECT folder || '/' || name FROM artifacts WHERE run_id = $1 AND name = $2", run, name).optional(db).await
}

/// Lists the LFS objects that a loop's runs have made, each as its artifact's name and its blob's key.
pub async fn lfs_objects(db: &mut Conn, loop_id: LoopId) -> Result<Vec<(String, String)>> {
    sql!(
        "SELECT name, folder || '/' || name FROM artifacts
          WHERE name LIKE 'lfs-objects/%' AND run_id IN (SELECT id FROM runs WHERE loop_id = $1)",
        loop_id
    )
    .all(db)
    .await
}

/// Counts the summaries, patches, files and pull requests that a loop's runs have made.
pub async fn count_work(db: &mut Conn, loop_id: LoopId) -> Result<u64> {
    sql!(
        "SELECT COUNT(*) FROM artifacts JOIN runs ON runs.id = run_id
          WHERE loop_id = $1 AND kind IN ('summary', 'patch', 'file', 'pull_request')",
        loop_id
    )
    .one(db)
    .await
}

/// Deletes the transcripts from before a loop's latest `keep` runs that came to their own end, and gives their keys.
pub async fn delete_old_transcripts(tx: &mut Tx, loop_id: LoopId, keep: u64) -> Result<Vec<String>> {
    // It takes a thousand at a time, from the edge, so that the cost does not grow with the loop's age.
    sql!(
        "DELETE FROM artifacts WHERE kind = 'transcript' AND run_id IN (
              SELECT id FROM runs WHERE loop_id = $1 AND id <= (
                  SELECT id FROM runs WHERE status = 'finished' AND loop_id = $1 AND outcome <> 'stopped'
                  ORDER BY id DESC LIMIT 1 OFFSET $2)
              ORDER BY id DESC LIMIT 1000)
          RETURNING folder || '/' || name AS blob",
        loop_id,
        keep
    )
    .all(tx)
    .await
}

pub async fn carried_patch(db: &mut Conn, run: RunId) -> Result<Option<CarriedPatch>> {
    sql!(format!("{CARRIED_PATCHES} AND run_id = $1"), run).optional(db).await
}

/// Lists those of a loop's carried patches that are stored whole, oldest first.
pub async fn whole_carried_patches(db: &mut Conn, loop_id: LoopId) -> Result<Vec<CarriedPatch>> {
    let runs = "SELECT id FROM runs WHERE loop_id = (SELECT id FROM loops WHERE id = $1 AND has_kept_work = 1)";
    sql!(format!("{CARRIED_PATCHES} AND based_on IS NULL AND run_id IN ({runs}) ORDER BY run_id"), loop_id)
        .all(db)
        .await
}

pub async fn next_with_carried_patch(db: &mut Conn, loop_id: LoopId, after: RunId) -> Result<Option<RunId>> {
    sql!(
        "SELECT runs.id FROM runs JOIN artifacts ON run_id = runs.id AND name = 'carried.patch'
         WHERE loop_id = $1 AND runs.id > $2 ORDER BY runs.id LIMIT 1",
        loop_id,
        after
    )
    .optional(db)
    .await
}

pub async fn set_based_on(store: &Store, run: RunId, newer: RunId) -> Result<()> {
    sql!("UPDATE artifacts SET based_on = $2 WHERE run_id = $1 AND name = 'carried.patch'", run, newer)
        .run_alone(store)
        .await
}
