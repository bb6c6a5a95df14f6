//! The candidates of runs, and the slots that they hold.

use rondo_core::{
    delivery::WriteRequest,
    ids::RunId,
    run::{Candidate, progress::Progress},
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(Candidate { number, progress, is_finished, is_chosen, why });

/// Does nothing if the run has that candidate already.
pub async fn insert(tx: &mut Tx, run: RunId, progress: &Progress) -> Result<()> {
    sql!(
        "INSERT INTO candidates (run_id, number, progress) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        run,
        progress.candidate,
        progress
    )
    .run(tx)
    .await
}

pub async fn list(db: &mut Conn, run: RunId) -> Result<Vec<Candidate>> {
    sql!("SELECT * FROM candidates WHERE run_id = $1 ORDER BY number", run).all(db).await
}

pub async fn unfinished(db: &mut Conn, run: RunId) -> Result<Vec<u64>> {
    sql!("SELECT number FROM candidates WHERE run_id = $1 AND is_finished = 0", run).all(db).await
}

pub async fn save_progress(store: &Store, run: RunId, progress: &Progress) -> Result<()> {
    sql!(
        "UPDATE candidates SET progress = $3 WHERE run_id = $1 AND number = $2 AND is_finished = 0",
        run,
        progress.candidate,
        progress
    )
    .run_alone(store)
    .await
}

/// Tells whether the candidate was unfinished until now.
pub async fn finish(tx: &mut Tx, run: RunId, progress: &Progress) -> Result<bool> {
    sql!(
        "UPDATE candidates SET progress = $3, is_finished = 1
          WHERE run_id = $1 AND number = $2 AND is_finished = 0 RETURNING number",
        run,
        progress.candidate,
        progress
    )
    .exists(tx)
    .await
}

pub async fn record_choice(tx: &mut Tx, run: RunId, candidate: &Candidate) -> Result<()> {
    let Candidate { number, is_chosen, why, .. } = candidate;
    sql!(
        "UPDATE candidates SET is_chosen = $3, why = $4 WHERE run_id = $1 AND number = $2",
        run,
        number,
        is_chosen,
        why
    )
    .run(tx)
    .await
}

pub async fn requests(db: &mut Conn, run: RunId, number: u64) -> Result<Vec<WriteRequest>> {
    sql!("SELECT requests FROM candidates WHERE run_id = $1 AND number = $2", run, number).one(db).await
}

pub async fn set_requests(tx: &mut Tx, run: RunId, number: u64, requests: Vec<WriteRequest>) -> Result<()> {
    sql!("UPDATE candidates SET requests = $3 WHERE run_id = $1 AND number = $2", run, number, requests).run(tx).await
}

pub async fn set_extra_slots(tx: &mut Tx, run: RunId, count: u64) -> Result<()> {
    sql!("UPDATE runs SET extra_slots = $2 WHERE id = $1", run, count).run(tx).await
}
