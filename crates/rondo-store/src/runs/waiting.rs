//! Runs that wait for approval. Such a run has no worker and no workspace: its artifacts hold its work.

use jiff::Timestamp;
use rondo_core::{
    ids::{LoopId, RunId},
    run::{RunStatus, progress::Progress},
};

use super::rows::StoredRun;
use crate::{Conn, Result, Tx, db::sql::sql};

/// Makes a running run wait, unless it has been told to end. Tells whether it did.
pub async fn begin(tx: &mut Tx, id: RunId, progress: &Progress, reminder_at: Timestamp) -> Result<bool> {
    sql!(
        "UPDATE runs SET status = 'waiting', progress = $2, ready_at = $3, resources = NULL, worker = NULL,
                         hand_over_at = NULL, checkpoint = NULL, workspace_epoch = NULL, interruptions = 0
          WHERE id = $1 AND status = 'running' AND halt IS NULL RETURNING id",
        id,
        progress,
        reminder_at
    )
    .exists(tx)
    .await
}

/// Makes a waiting run go on as `status`.
pub async fn go_on(tx: &mut Tx, id: RunId, status: RunStatus, progress: &Progress) -> Result<()> {
    sql!("UPDATE runs SET status = $2, progress = $3, ready_at = 0 WHERE id = $1", id, status, progress).run(tx).await
}

/// Lists a loop's runs that wait, or `only` one of them.
pub async fn of_loop(db: &mut Conn, loop_id: LoopId, only: Option<RunId>) -> Result<Vec<RunId>> {
    sql!("SELECT id FROM runs WHERE status = 'waiting' AND loop_id = $1 AND id = COALESCE($2, id)", loop_id, only)
        .all(db)
        .await
}

/// Counts the waiting runs that are about the same issue or pull request as this one.
pub async fn count_in_group(db: &mut Conn, run: &StoredRun) -> Result<u64> {
    sql!(
        "SELECT COUNT(*) FROM runs WHERE status = 'waiting' AND loop_id = $1 AND pr_group = $2",
        run.loop_id,
        run.pr_group
    )
    .one(db)
    .await
}

/// Lists a loop's runs that have waited, and are in the queue to go on, or `only` one of them.
pub async fn queued_again(db: &mut Conn, loop_id: LoopId, only: Option<RunId>) -> Result<Vec<RunId>> {
    sql!(
        "SELECT id FROM runs WHERE status = 'queued' AND loop_id = $1 AND id = COALESCE($2, id)
          AND backoff IS NULL AND started_at IS NOT NULL",
        loop_id,
        only
    )
    .all(db)
    .await
}

/// Lists the next runs whose reminder or expiry is due.
pub async fn due(db: &mut Conn, now: Timestamp) -> Result<Vec<RunId>> {
    sql!("SELECT id FROM runs WHERE status = 'waiting' AND ready_at <= $1 ORDER BY ready_at LIMIT 100", now)
        .all(db)
        .await
}

/// Sets the time at which a run that is due `now` is due next. Tells whether it was still due.
pub async fn put_off(tx: &mut Tx, id: RunId, until: Timestamp, now: Timestamp) -> Result<bool> {
    sql!("UPDATE runs SET ready_at = $2 WHERE id = $1 AND ready_at <= $3 RETURNING id", id, until, now).exists(tx).await
}
