//! The writes of runs that a forge will report as events, and that carry no signature by which a loop could know them.

use jiff::{SignedDuration, Timestamp};
use rondo_core::ids::{ProjectId, RunId};

use super::rows::OccurrenceKey;
use crate::{Result, Tx, db::sql::sql};

pub async fn save(tx: &mut Tx, project: ProjectId, write: &OccurrenceKey, run: RunId, now: Timestamp) -> Result<()> {
    sql!(
        "INSERT INTO own_writes (project_id, occurrence, occurred_at, run_id, created_at) VALUES ($1, $2, $3, $4, $5)
          ON CONFLICT (project_id, occurrence) DO UPDATE SET occurred_at = $3, run_id = $4, created_at = $5",
        project,
        write.key,
        write.at,
        run,
        now
    )
    .run(tx)
    .await
}

/// Deletes the write that an event reports, if one was made `within` that time of it, and gives its run.
pub async fn take(
    tx: &mut Tx,
    project: ProjectId,
    reported: &OccurrenceKey,
    within: SignedDuration,
) -> Result<Option<RunId>> {
    sql!("DELETE FROM own_writes WHERE project_id = $1 AND occurrence = $2 AND ABS(occurred_at - $3) <= $4 RETURNING run_id",
        project, reported.key, reported.at, within.as_secs() * 1000).optional(tx).await
}

pub async fn delete_before(tx: &mut Tx, time: Timestamp) -> Result<()> {
    sql!("DELETE FROM own_writes WHERE created_at < $1", time).run(tx).await
}
