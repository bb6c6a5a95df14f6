//! Which worker holds each run. A running run that has none is also the outbox from which Temporal is told of it.

use std::time::Duration;

use jiff::Timestamp;
use rondo_core::{
    cluster::Task,
    ids::{Home, LoopId, RunId},
    outcome::Ending,
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
};

/// The most runs that [`due`] lists.
pub const DUE_AT_ONCE: usize = 64;
/// The condition for a served run that should be going on, and has no worker. `$1` is the foreground's project.
const UNCLAIMED: &str = "status = 'running' AND worker IS NULL AND project_id <> $1";

from_row! {
    /// What a worker must know of a running run before it claims it.
    pub struct Claimable {
        pub epoch: u64,
        pub worker: Option<String>,
        pub last_worker: Option<String>,
        pub runs_on: Option<String>,
        pub halt: Option<Ending>,
        /// The epoch of the assignment that made the run's current workspace, unless it has had none.
        pub workspace_epoch: Option<u64>,
    }
}

from_row! {
    struct DueRun {
        id: RunId,
        epoch: u64,
        runs_on: Option<String>,
    }
}

/// Counts the runs that wait for Temporal to give them to a worker, by the label that they need.
pub async fn count_unclaimed(db: &mut Conn) -> Result<Vec<(Option<String>, u64)>> {
    let text = format!("SELECT NULLIF(runs_on, ''), COUNT(*) FROM runs WHERE {UNCLAIMED} AND halt IS NULL GROUP BY 1");
    sql!(text, Home::Foreground).all(db).await
}

/// Lists the next runs that Temporal is to be told of. A task's heartbeat may take as long as the shortest lease, up to
/// `longest_silence`.
pub async fn due(db: &mut Conn, now: Timestamp, longest_silence: Duration) -> Result<Vec<Task>> {
    let text = format!(
        "SELECT id, epoch, NULLIF(runs_on, '') AS runs_on FROM runs
         WHERE {UNCLAIMED} AND halt IS NULL AND COALESCE(hand_over_at, 0) <= $2 ORDER BY id LIMIT {DUE_AT_ONCE}"
    );
    let runs: Vec<DueRun> = sql!(text, Home::Foreground, now).all(db).await?;
    if runs.is_empty() {
        return Ok(Vec::new());
    }
    let shortest_lease: Option<u64> = sql!("SELECT MIN(alive_until - seen_at) FROM workers").one(db).await?;
    let heartbeat_timeout = shortest_lease.map_or(longest_silence, Duration::from_millis).min(longest_silence);
    let task = |run: DueRun| Task { run: run.id, epoch: run.epoch, label: run.runs_on, heartbeat_timeout };
    Ok(runs.into_iter().map(task).collect())
}

pub async fn hand_over_again_at(store: &Store, task: &Task, next: Timestamp) -> Result<()> {
    sql!("UPDATE runs SET hand_over_at = $3 WHERE id = $1 AND epoch = $2", task.run, task.epoch, next)
        .run_alone(store)
        .await
}

/// Gives `None` unless the run is running.
pub async fn claimable(db: &mut Conn, run: RunId) -> Result<Option<Claimable>> {
    sql!(
        "SELECT epoch, worker, last_worker, NULLIF(runs_on, '') AS runs_on, halt, workspace_epoch FROM runs
         WHERE id = $1 AND status = 'running'",
        run
    )
    .optional(db)
    .await
}

/// Gives a run to a worker, in the epoch after `seen`. It tells whether it did, which it does not if the run has been
/// claimed, halted or ended since it was seen, or if the worker's lease has been ended.
pub async fn claim(store: &Store, run: RunId, seen: &Claimable, worker: &str, lease_token: &str) -> Result<bool> {
    // With the worker's row locked, whoever ends its lease finds this run among those to take from it.
    let update = sql!(
        "UPDATE runs SET worker = $3, last_worker = $3, epoch = epoch + 1, hand_over_at = NULL,
                         workspace_epoch = COALESCE(workspace_epoch, epoch + 1)
         WHERE id = $1 AND epoch = $2 AND status = 'running' AND (halt IS NULL OR $5 = 1)
           AND EXISTS (SELECT 1 FROM workers WHERE name = $3 AND lease_token = $4 FOR SHARE)
         RETURNING id",
        run,
        seen.epoch,
        worker,
        lease_token,
        seen.halt.is_some()
    );
    Ok(!update.alone::<RunId>(store).await?.is_empty())
}

/// Lists the runs that a worker must see to without Temporal, each with the ending that it has been told to take. They
/// are those that it holds, and of those that nobody holds, the ones that are halted or whose workspace it has.
pub async fn concerning(db: &mut Conn, worker: &str) -> Result<Vec<(RunId, Option<Ending>)>> {
    let text = format!(
        "SELECT id, halt FROM runs WHERE worker = $2
         UNION ALL SELECT id, halt FROM runs WHERE {UNCLAIMED} AND last_worker IS NOT NULL
             AND (halt IS NOT NULL OR (last_worker = $2 AND workspace_epoch IS NOT NULL))"
    );
    sql!(text, Home::Foreground, worker).all(db).await
}

/// Lists the runs that were halted before any worker took them, with their endings.
pub async fn halted_before_beginning(db: &mut Conn) -> Result<Vec<(RunId, Ending)>> {
    let text = format!("SELECT id, halt FROM runs WHERE {UNCLAIMED} AND halt IS NOT NULL AND last_worker IS NULL");
    sql!(text, Home::Foreground).all(db).await
}

/// Takes all of a worker's runs from it, and gives each with its loop.
pub async fn release(tx: &mut Tx, worker: &str, hand_over_at: Timestamp) -> Result<Vec<(RunId, LoopId)>> {
    sql!(
        "UPDATE runs SET worker = NULL, hand_over_at = $2 WHERE worker = $1 RETURNING id, loop_id",
        worker,
        hand_over_at
    )
    .all(tx)
    .await
}

/// Records that this assignment has made the workspace anew, so that no other worker takes its own for current.
pub async fn record_workspace(store: &Store, run: RunId) -> Result<()> {
    sql!("UPDATE runs SET workspace_epoch = epoch WHERE id = $1", run).run_alone(store).await
}

/// Makes whichever worker takes the run up start from its checkpoint. No worker has the empty name, or the epoch 0.
pub async fn disown_workspace(store: &Store, run: RunId) -> Result<()> {
    sql!("UPDATE runs SET last_worker = '', workspace_epoch = 0 WHERE id = $1", run).run_alone(store).await
}
