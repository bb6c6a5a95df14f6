//! Which worker each run is assigned to. An assigned run's row is also the outbox from which Temporal is told of it.

use jiff::Timestamp;
use rondo_core::{
    cluster::{Assignment, Placement},
    ids::{Home, LoopId, RunId},
    outcome::Ending,
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
};

from_row! {
    /// A running run that has no worker.
    pub struct UnassignedRun {
        pub id: RunId,
        pub runs_on: Option<String>,
        pub last_worker: Option<String>,
        pub halt: Option<Ending>,
    }
}

from_row! {
    /// What a worker must know as it takes a run up.
    pub struct TakenUp {
        pub halt: Option<Ending>,
        /// The epoch of the assignment that made the run's current workspace, unless it has had none.
        pub workspace_epoch: Option<u64>,
    }
}

from_row! {
    /// A run that has been taken from its worker.
    pub struct ReleasedRun {
        pub id: RunId,
        pub loop_id: LoopId,
        /// Whether the worker had taken it up, and so may have started a sandbox for it.
        pub was_taken_up: bool,
    }
}

from_row! {
    struct AssignedRun {
        id: RunId,
        epoch: u64,
        worker: String,
        halt: Option<Ending>,
    }
}

impl AssignedRun {
    fn assignment(&self) -> Assignment {
        Assignment { run: self.id, epoch: self.epoch }
    }
}

pub async fn assign(tx: &mut Tx, run: RunId, worker: &str) -> Result<()> {
    sql!("UPDATE runs SET worker = $2, epoch = epoch + 1, hand_over_at = 0 WHERE id = $1", run, worker).run(tx).await
}

/// It leaves out the runs that were halted before any worker took them up.
pub async fn unassigned(db: &mut Conn) -> Result<Vec<UnassignedRun>> {
    sql!(
        "SELECT id, NULLIF(runs_on, '') AS runs_on, last_worker, halt FROM runs
          WHERE status = 'running' AND project_id <> $1 AND worker IS NULL AND (halt IS NULL OR last_worker IS NOT NULL)
          ORDER BY id",
        Home::Foreground
    )
    .all(db)
    .await
}

/// Takes back the runs that were halted before any worker took them up, and gives them with their endings.
pub async fn withdraw_halted(store: &Store) -> Result<Vec<(RunId, Ending)>> {
    sql!(
        "UPDATE runs SET worker = NULL, hand_over_at = NULL
          WHERE status = 'running' AND halt IS NOT NULL AND last_worker IS NULL RETURNING id, halt"
    )
    .alone(store)
    .await
}

/// Takes all of a worker's runs from it.
pub async fn release(tx: &mut Tx, worker: &str) -> Result<Vec<ReleasedRun>> {
    sql!(
        "UPDATE runs SET worker = NULL, hand_over_at = NULL WHERE worker = $1
          RETURNING id, loop_id, CASE WHEN last_worker_epoch = epoch THEN 1 ELSE 0 END AS was_taken_up",
        worker
    )
    .all(tx)
    .await
}

/// Lists the next assignments that Temporal is to be told of.
pub async fn due(db: &mut Conn, now: Timestamp) -> Result<Vec<Placement>> {
    let query = sql!(
        "SELECT id, epoch, worker, halt FROM runs WHERE hand_over_at IS NOT NULL AND hand_over_at <= $1
                      ORDER BY hand_over_at, id LIMIT 64",
        now
    );
    let runs: Vec<AssignedRun> = query.all(db).await?;
    Ok(runs.into_iter().map(|run| Placement { assignment: run.assignment(), worker: run.worker }).collect())
}

pub async fn hand_over_again_at(store: &Store, assignment: Assignment, next: Timestamp) -> Result<()> {
    sql!(
        "UPDATE runs SET hand_over_at = $3 WHERE id = $1 AND epoch = $2 AND worker IS NOT NULL",
        assignment.run,
        assignment.epoch,
        next
    )
    .run_alone(store)
    .await
}

/// Lists a worker's assignments whose runs have been told to end, each with its ending.
pub async fn halted_on(db: &mut Conn, worker: &str) -> Result<Vec<(Assignment, Ending)>> {
    let runs: Vec<AssignedRun> =
        sql!("SELECT id, epoch, worker, halt FROM runs WHERE worker = $1", worker).all(db).await?;
    Ok(runs.into_iter().filter_map(|run| Some((run.assignment(), run.halt?))).collect())
}

/// Records that the worker of a fenced store has the run. It must be called before anything is done for the run.
pub async fn take_up(store: &Store, run: RunId) -> Result<TakenUp> {
    let mut tx = store.write_unlocked().await?;
    let before = sql!("SELECT halt, workspace_epoch FROM runs WHERE id = $1", run).one(&mut tx).await?;
    sql!(
        "UPDATE runs SET last_worker = worker, last_worker_epoch = epoch,
                          workspace_epoch = COALESCE(workspace_epoch, epoch)
          WHERE id = $1",
        run
    )
    .run(&mut tx)
    .await?;
    tx.commit().await.map(|()| before)
}

/// Records that this assignment has made the workspace anew, so that no other worker takes its own for current.
pub async fn record_workspace(store: &Store, run: RunId) -> Result<()> {
    sql!("UPDATE runs SET workspace_epoch = epoch WHERE id = $1", run).run_alone(store).await
}

/// Makes whichever worker takes the run up start from its checkpoint. No worker has the empty name, or the epoch 0.
pub async fn disown_workspace(store: &Store, run: RunId) -> Result<()> {
    sql!("UPDATE runs SET last_worker = '', workspace_epoch = 0 WHERE id = $1", run).run_alone(store).await
}
