//! The short row that each finished run of a server has for lists, and what the run leaves for a person to do.
//!
//! Invariant: a listing is in `run_totals` from its making until its run is reopened, also after it has expired.

use rondo_core::{
    ids::{ActorId, LoopId, RunId},
    run::{Cost, listing::Todo},
};

use crate::{
    Conn, Result, Tx,
    db::sql::sql,
    ledger::run_totals::{self, Listings},
};

pub struct NewListing<'a> {
    pub run: RunId,
    pub todo: Option<Todo>,
    /// A text that is the same for runs of a loop that were given the same work.
    pub task: &'a str,
    pub cost: Cost,
    pub search_text: &'a str,
}

/// Does nothing unless the run has finished and has no listing yet.
pub async fn insert(tx: &mut Tx, listing: &NewListing<'_>) -> Result<()> {
    let NewListing { run, todo, task, cost, search_text } = listing;
    let insert = sql!(
        "INSERT INTO run_listings (run_id, project_id, loop_id, private_to, outcome, finished_at, todo, task, usd,
             estimated_usd, unpriced_tokens, search_text)
         SELECT runs.id, runs.project_id, loop_id, COALESCE(private_to, ''), outcome, finished_at, $2, $3, $4, $5, $6, $7
         FROM runs JOIN loops ON loops.id = loop_id WHERE runs.id = $1 AND runs.status = 'finished'
         ON CONFLICT DO NOTHING",
        run, todo, task, cost.usd, cost.estimated_usd, cost.unpriced_tokens, search_text
    );
    if insert.changed_rows(tx).await? > 0 {
        run_totals::add(tx, Listings::OfRun(*run), 1).await?;
    }
    Ok(())
}

/// Takes a run that is being reopened out of the lists and the totals.
pub async fn delete(tx: &mut Tx, run: RunId) -> Result<()> {
    run_totals::add(tx, Listings::OfRun(run), -1).await?;
    sql!("DELETE FROM run_listings WHERE run_id = $1", run).run(tx).await
}

/// Follows a loop that has become personal, or the team's.
pub async fn set_private_to(tx: &mut Tx, loop_id: LoopId, private_to: Option<ActorId>) -> Result<()> {
    run_totals::add(tx, Listings::OfLoop(loop_id), -1).await?;
    sql!("UPDATE run_listings SET private_to = COALESCE($2, '') WHERE loop_id = $1", loop_id, private_to)
        .run(tx)
        .await?;
    run_totals::add(tx, Listings::OfLoop(loop_id), 1).await
}

pub async fn todo(db: &mut Conn, run: RunId) -> Result<Option<Todo>> {
    Ok(sql!("SELECT todo FROM run_listings WHERE run_id = $1", run).optional(db).await?.flatten())
}

pub async fn clear_todo(tx: &mut Tx, run: RunId) -> Result<()> {
    sql!("UPDATE run_listings SET todo = NULL WHERE run_id = $1 AND todo IS NOT NULL", run).run(tx).await
}

/// Clears the questions and failures of a loop's runs that were given this task.
pub async fn clear_setbacks_of_task(tx: &mut Tx, loop_id: LoopId, task: &str) -> Result<()> {
    let text =
        "UPDATE run_listings SET todo = NULL WHERE todo IN ('question', 'failure') AND loop_id = $1 AND task = $2";
    sql!(text, loop_id, task).run(tx).await
}

/// Clears the failures of a loop's runs, from its first to `newest`.
pub async fn clear_failures_up_to(tx: &mut Tx, loop_id: LoopId, newest: RunId) -> Result<()> {
    // The first condition on `todo` lets the partial index be used.
    sql!(
        "UPDATE run_listings SET todo = NULL
         WHERE todo IN ('question', 'failure') AND todo = 'failure' AND loop_id = $1 AND run_id <= $2",
        loop_id,
        newest
    )
    .run(tx)
    .await
}

/// Lists the newest of the runs that finished before there were listings.
pub async fn unlisted(db: &mut Conn, limit: u64) -> Result<Vec<RunId>> {
    sql!("SELECT id FROM unlisted_runs ORDER BY id DESC LIMIT $1", limit).all(db).await
}

pub async fn mark_listed(tx: &mut Tx, run: RunId) -> Result<()> {
    sql!("DELETE FROM unlisted_runs WHERE id = $1", run).run(tx).await
}
