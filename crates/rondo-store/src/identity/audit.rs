//! Who changed or fired what.

use jiff::Timestamp;
use rondo_core::{
    identity::AuditEntry,
    ids::LoopId,
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(AuditEntry { id, actor, action, subject, created_at });

pub async fn insert(tx: &mut Tx, org: &str, entry: &AuditEntry) -> Result<()> {
    sql!(
        "INSERT INTO audit (id, org, actor, action, subject, created_at) VALUES ($1, $2, $3, $4, $5, $6)",
        entry.id,
        org,
        entry.actor,
        entry.action,
        entry.subject,
        entry.created_at
    )
    .run(tx)
    .await
}

pub async fn list(db: &mut Conn, org: &str, page: &Page) -> Result<Listing<AuditEntry>> {
    sql!("SELECT * FROM audit WHERE org = $1", org).page(db, "id", page).await
}

pub async fn list_for_loop(db: &mut Conn, loop_id: LoopId, page: &Page) -> Result<Listing<AuditEntry>> {
    sql!("SELECT * FROM audit WHERE subject = $1 AND action LIKE 'loop.%'", loop_id).page(db, "id", page).await
}

/// Lists the times that a loop was paused, resumed, drained or stopped, oldest first.
pub async fn commands(db: &mut Conn, loop_id: LoopId) -> Result<Vec<AuditEntry>> {
    // The first condition on `action` lets the partial index be used.
    sql!(
        "SELECT * FROM audit WHERE subject = $1 AND action <> 'loop.fire'
          AND action IN ('loop.pause', 'loop.resume', 'loop.drain', 'loop.stop') ORDER BY created_at, id",
        loop_id
    )
    .all(db)
    .await
}

/// Deletes the next entries from before `time`, and gives their number.
pub async fn delete_before(tx: &mut Tx, time: Timestamp) -> Result<u64> {
    sql!("DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE created_at < $1 LIMIT 1000)", time)
        .changed_rows(tx)
        .await
}
