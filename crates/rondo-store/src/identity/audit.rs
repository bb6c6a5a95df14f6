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
        "INSERT INTO audit (id, org, actor, action, subject, created_at, loop_id)
         VALUES ($1, $2, $3, $4, $5, $6, (SELECT loop_id FROM runs WHERE id = $5))",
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

/// Lists what was done to a loop and to its runs. Each has an index of its own, so they are read apart.
pub async fn list_for_loop(db: &mut Conn, loop_id: LoopId, page: &Page) -> Result<Listing<AuditEntry>> {
    let own = sql!("SELECT * FROM audit WHERE subject = $1 AND action LIKE 'loop.%'", loop_id);
    let Listing { mut items, has_more } = own.page::<AuditEntry>(db, "id", page).await?;
    let of_runs = sql!("SELECT * FROM audit WHERE loop_id = $1", loop_id).page(db, "id", page).await?;
    items.extend(of_runs.items);
    items.sort_by_key(|entry| std::cmp::Reverse(entry.id));
    let has_more = has_more || of_runs.has_more || items.len() > page.limit.into();
    items.truncate(page.limit.into());
    Ok(Listing { items, has_more })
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
