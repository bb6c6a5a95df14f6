//! Deletes old runs. What they spent stays in the tallies of their loops, projects and days.

use jiff::Timestamp;
use rondo_core::ids::RunId;

use super::archives::Archive;
use crate::{Conn, Result, Tx, db::sql::sql, ledger::tallies};

/// Lists the next runs that finished before `time`. It spares those that something else builds on: a pull request, a
/// loop's carried work with its LFS objects, an older patch, an unfinished run of its line, or a stop that is not yet confirmed.
pub async fn finished_before(db: &mut Conn, time: Timestamp) -> Result<Vec<RunId>> {
    sql!(
        "SELECT id FROM runs WHERE finished_at IS NOT NULL AND finished_at < $1
          AND NOT EXISTS (SELECT 1 FROM pulls WHERE pulls.loop_id = runs.loop_id AND pulls.pr_group = runs.pr_group)
          AND NOT EXISTS (SELECT 1 FROM artifacts WHERE run_id = runs.id AND name = 'carried.patch' AND based_on IS NULL)
          AND NOT EXISTS (SELECT 1 FROM artifacts WHERE based_on IS NOT NULL AND based_on = runs.id)
          AND NOT EXISTS (SELECT 1 FROM artifacts JOIN loops ON loops.id = runs.loop_id AND has_kept_work = 1
              WHERE run_id = runs.id AND artifacts.name LIKE 'lfs-objects/%'
              AND EXISTS (SELECT 1 FROM artifacts WHERE run_id = runs.id AND name = 'carried.patch'))
          AND NOT EXISTS (SELECT 1 FROM orphans WHERE orphans.loop_id = runs.loop_id AND run_id = runs.id)
          AND NOT EXISTS (SELECT 1 FROM runs AS later
              WHERE later.first_run = COALESCE(runs.first_run, runs.id) AND later.status <> 'finished')
          ORDER BY finished_at LIMIT 100",
        time
    )
    .all(db)
    .await
}

/// Deletes a run unless it has been reopened, and gives the folders of its blobs.
pub async fn delete(tx: &mut Tx, run: RunId) -> Result<Vec<String>> {
    if super::rows::is_unfinished(tx, run).await? {
        return Ok(Vec::new());
    }
    let mut folders: Vec<String> =
        sql!("DELETE FROM artifacts WHERE run_id = $1 RETURNING folder", run).all(tx).await?;
    for table in ["fires", "model_calls", "live_logs", "messages", "threads", "candidates", "run_listings"] {
        sql!(format!("DELETE FROM {table} WHERE run_id = $1"), run).run(tx).await?;
    }
    sql!("DELETE FROM tallies WHERE period = $1", tallies::run_period(Some(run))).run(tx).await?;
    sql!("DELETE FROM runs WHERE id = $1", run).run(tx).await?;
    folders.dedup();
    folders.push(Archive::Conversation.folder(run));
    Ok(folders)
}
