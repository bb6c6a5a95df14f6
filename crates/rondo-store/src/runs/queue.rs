//! Runs that wait, and the facts about other runs that decide whether one may start.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rondo_core::{
    admission::{ConcurrencyKeys, NewestQueued},
    definition::Mode,
    ids::{Home, LoopId, ProjectId, RunId},
    loops::{LoopStatus, Unfinished},
    outcome::{Ending, Reason},
    run::{RunStatus, backoff::Backoff, progress::Progress},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
    ledger::tallies::Periods,
};

const QUEUED: &str = "SELECT runs.id, loop_id, runs.project_id, mode, ready_at, LENGTH(concurrency_keys) AS has_keys,
           pr_group, max_open,
            CASE WHEN backoff IS NULL THEN 0 ELSE 1 END AS is_backing_off, NULLIF(runs_on, '') AS runs_on,
            loops.status AS loop_status,
            (SELECT COUNT(*) FROM runs WHERE status = 'running' AND loop_id = loops.id) AS loop_running,
            (SELECT COUNT(*) FROM runs WHERE backoff IS NOT NULL AND loop_id = loops.id) AS loop_backing_off,
            (SELECT COUNT(*) FROM runs WHERE status = 'waiting' AND loop_id = loops.id) AS loop_waiting
     FROM runs JOIN loops ON loops.id = loop_id";

from_row!(Unfinished { running, queued, backing_off, waiting, candidates, extra_slots });
from_row!(NewestQueued { run, ready_at, fires, is_for_a_message });

from_row! {
    /// A queued run, and what its loop is doing.
    pub struct QueuedRun {
        pub id: RunId,
        pub loop_id: LoopId,
        pub project_id: ProjectId,
        pub mode: Mode,
        pub ready_at: Timestamp,
        pub has_keys: bool,
        pub pr_group: String,
        pub max_open: Option<u64>,
        pub is_backing_off: bool,
        pub runs_on: Option<String>,
        pub loop_status: LoopStatus,
        pub loop_running: u64,
        pub loop_backing_off: u64,
        pub loop_waiting: u64,
    }
}

from_row! {
    pub struct RunKey {
        pub run_id: RunId,
        pub name: String,
        pub max_holders: u64,
    }
}

pub async fn has_ready(db: &mut Conn, now: Timestamp) -> Result<bool> {
    sql!("SELECT 1 FROM runs WHERE status = 'queued' AND ready_at <= $1 LIMIT 1", now).exists(db).await
}

/// Gives the time at which the next debounce or backoff ends.
pub async fn next_ready(db: &mut Conn, now: Timestamp) -> Result<Option<Timestamp>> {
    sql!("SELECT MIN(ready_at) FROM runs WHERE status = 'queued' AND ready_at > $1", now).one(db).await
}

/// Lists the queued runs whose time has come, beginning with the loop whose last turn is longest ago. Of the runs that
/// may start under the same conditions, it lists only the oldest.
pub async fn heads(db: &mut Conn, now: Timestamp, limit: u64) -> Result<Vec<QueuedRun>> {
    sql!(
        format!(
            "{QUEUED}
          WHERE runs.id IN (
              SELECT MIN(id) FROM runs WHERE status = 'queued' AND ready_at <= $1
              GROUP BY loop_id, concurrency_keys, mode, runs_on, backoff IS NULL, max_open,
                       CASE WHEN max_open IS NOT NULL AND pr_group <> 'run ' || id THEN pr_group END)
          ORDER BY last_turn, runs.id LIMIT $2"
        ),
        now,
        limit
    )
    .all_readable(db)
    .await
}

/// Finds a run if it is queued.
pub async fn find(db: &mut Conn, id: RunId) -> Result<Option<QueuedRun>> {
    sql!(format!("{QUEUED} WHERE runs.id = $1 AND runs.status = 'queued'"), id).optional(db).await
}

/// Lists the concurrency keys of all unfinished runs.
pub async fn keys(db: &mut Conn) -> Result<Vec<RunKey>> {
    sql!("SELECT * FROM run_keys").all(db).await
}

pub async fn keys_of(db: &mut Conn, run: RunId) -> Result<Vec<(String, u64)>> {
    sql!("SELECT name, max_holders FROM run_keys WHERE run_id = $1", run).all(db).await
}

/// Counts the runs that hold each concurrency key.
pub async fn key_holders(db: &mut Conn) -> Result<HashMap<String, u64>> {
    Ok(sql!("SELECT name, holders FROM key_holders").all::<(String, u64)>(db).await?.into_iter().collect())
}

pub async fn open_pr_groups(db: &mut Conn, loop_id: LoopId) -> Result<HashSet<String>> {
    Ok(sql!("SELECT pr_group FROM open_pr_groups WHERE loop_id = $1", loop_id).all(db).await?.into_iter().collect())
}

pub async fn unfinished(db: &mut Conn, loop_id: LoopId) -> Result<Unfinished> {
    sql!(
        "SELECT (SELECT COUNT(*) FROM runs WHERE status = 'running' AND loop_id = $1) AS running,
                 (SELECT COUNT(*) FROM runs WHERE status = 'queued' AND loop_id = $1) AS queued,
                 (SELECT COUNT(*) FROM runs WHERE backoff IS NOT NULL AND loop_id = $1) AS backing_off,
                 (SELECT COUNT(*) FROM runs WHERE status = 'waiting' AND loop_id = $1) AS waiting,
                 (SELECT COUNT(*) FROM runs JOIN candidates ON run_id = runs.id AND is_finished = 0
                  WHERE status = 'running' AND loop_id = $1) AS candidates,
                 (SELECT CAST(COALESCE(SUM(extra_slots), 0) AS BIGINT) FROM runs
                  WHERE status = 'running' AND loop_id = $1) AS extra_slots",
        loop_id
    )
    .one(db)
    .await
}

/// Counts the served runs of all loops that have this status.
pub async fn count(db: &mut Conn, status: RunStatus) -> Result<u64> {
    sql!(format!("SELECT COUNT(*) FROM runs WHERE status = '{status}' AND project_id <> $1"), Home::Foreground)
        .one(db)
        .await
}

/// Counts the slots that served runs and their candidates hold.
pub async fn slots_in_use(db: &mut Conn) -> Result<u64> {
    sql!(
        "SELECT CAST(COALESCE(SUM(1 + extra_slots), 0) AS BIGINT) FROM runs WHERE status = 'running' AND project_id <> $1",
        Home::Foreground
    )
    .one(db)
    .await
}

pub async fn oldest_queued_at(db: &mut Conn) -> Result<Option<Timestamp>> {
    sql!("SELECT MIN(created_at) FROM runs WHERE status = 'queued'").one(db).await
}

pub async fn newest_queued(db: &mut Conn, loop_id: LoopId, keys: &ConcurrencyKeys) -> Result<Option<NewestQueued>> {
    sql!(
        "SELECT id AS run, ready_at, (SELECT COUNT(*) FROM fires WHERE run_id = runs.id) AS fires,
                CASE WHEN continues IS NULL AND (started_at IS NULL OR backoff IS NOT NULL) THEN 0 ELSE 1 END
                    AS is_for_a_message
          FROM runs
          WHERE status = 'queued' AND loop_id = $1 AND concurrency_keys = $2 ORDER BY id DESC LIMIT 1",
        loop_id,
        keys.joined()
    )
    .optional(db)
    .await
}

pub async fn unfinished_with_keys(db: &mut Conn, loop_id: LoopId, keys: &ConcurrencyKeys) -> Result<Vec<RunId>> {
    sql!(
        "SELECT id FROM runs WHERE status IN ('queued', 'running') AND loop_id = $1 AND concurrency_keys = $2",
        loop_id,
        keys.joined()
    )
    .all(db)
    .await
}

pub async fn has_unfinished_in_group(db: &mut Conn, loop_id: LoopId, pr_group: &str) -> Result<bool> {
    sql!(
        "SELECT id FROM runs WHERE status IN ('queued', 'running', 'waiting') AND loop_id = $1 AND pr_group = $2",
        loop_id,
        pr_group
    )
    .exists(db)
    .await
}

/// Lists a loop's queued runs that have not begun, newest first, each with the tallies that it counts toward.
pub async fn not_begun(db: &mut Conn, loop_id: LoopId) -> Result<Vec<(RunId, Periods)>> {
    sql!(
        "SELECT id, periods FROM runs
          WHERE status = 'queued' AND loop_id = $1 AND started_at IS NULL ORDER BY id DESC",
        loop_id
    )
    .all(db)
    .await
}

/// Finishes those runs as stopped, or `only` one of them, and gives each with the tallies that it counted toward.
pub async fn cancel_not_begun(
    tx: &mut Tx,
    loop_id: LoopId,
    only: Option<RunId>,
    progress: &Progress,
    now: Timestamp,
) -> Result<Vec<(RunId, Periods)>> {
    const WHICH: &str = "status = 'queued' AND loop_id = $1 AND id = COALESCE($2, id) AND started_at IS NULL";
    sql!(format!("DELETE FROM run_keys WHERE run_id IN (SELECT id FROM runs WHERE {WHICH})"), loop_id, only)
        .run(tx)
        .await?;
    let text = format!(
        "UPDATE runs SET status = 'finished', outcome = 'stopped', progress = $3, finished_at = $4
         WHERE {WHICH} RETURNING id, periods"
    );
    sql!(text, loop_id, only, progress, now).all(tx).await
}

pub async fn start(tx: &mut Tx, id: RunId, now: Timestamp) -> Result<()> {
    sql!("UPDATE runs SET status = 'running', backoff = NULL, backoff_reason = NULL, started_at = COALESCE(started_at, $2)
          WHERE id = $1", id, now).run(tx).await
}

/// Puts a running run back in the queue, unless it has been told to end. Tells whether it did.
pub async fn back_off(tx: &mut Tx, id: RunId, progress: &Progress, backoff: &Backoff) -> Result<bool> {
    sql!(
        "UPDATE runs SET status = 'queued', progress = $2, backoff = $3, backoff_reason = $4, ready_at = $5,
                          worker = NULL, hand_over_at = NULL
          WHERE id = $1 AND status = 'running' AND halt IS NULL RETURNING id",
        id,
        progress,
        backoff,
        backoff.reason,
        backoff.until
    )
    .exists(tx)
    .await
}

pub async fn count_backing_off(db: &mut Conn, home: Home, reason: Reason) -> Result<u64> {
    // Adding 0 keeps the planner on the index of runs that back off, which are few.
    sql!(
        "SELECT COUNT(*) FROM runs WHERE backoff IS NOT NULL AND project_id + 0 = $1 AND backoff_reason = $2",
        home,
        reason
    )
    .one(db)
    .await
}

/// Tells whether a project has a running run while another project has an active loop, or its org has one while
/// another org does. The loops of a suspended org do not count.
pub async fn runs_beside_another(db: &mut Conn, project: ProjectId) -> Result<bool> {
    sql!(
        "SELECT 1 FROM projects AS own, projects AS other JOIN orgs ON orgs.name = other.org
         WHERE own.id = $1 AND other.id <> $1 AND is_suspended = 0
           AND EXISTS (SELECT 1 FROM loops WHERE project_id = other.id AND status = 'active' AND name IS NOT NULL)
           AND EXISTS (
               SELECT 1 FROM runs JOIN projects AS busy ON busy.id = runs.project_id + 0
               WHERE status = 'running' AND (busy.id = $1 OR (busy.org = own.org AND other.org <> own.org)))
         LIMIT 1",
        project
    )
    .exists(db)
    .await
}

/// Ends the wait of the runs that back off for this reason, in one project or in all.
pub async fn end_backoffs(tx: &mut Tx, project: Option<ProjectId>, reason: Reason) -> Result<()> {
    sql!(
        "UPDATE runs SET ready_at = 0
          WHERE backoff IS NOT NULL AND backoff_reason = $2 AND project_id = COALESCE($1, project_id)",
        project,
        reason
    )
    .run(tx)
    .await
}

/// Makes a loop's runs that back off, or `only` one of them, running runs that have been told to end. Gives their
/// number.
pub async fn halt_backing_off(tx: &mut Tx, loop_id: LoopId, only: Option<RunId>, ending: &Ending) -> Result<u64> {
    sql!(
        "UPDATE runs SET status = 'running', backoff = NULL, backoff_reason = NULL, halt = $3
          WHERE backoff IS NOT NULL AND loop_id = $1 AND id = COALESCE($2, id)",
        loop_id,
        only,
        ending
    )
    .changed_rows(tx)
    .await
}

/// Lets a loop's debounced runs start at `latest`, if they were to wait longer.
pub async fn shorten_debounce(tx: &mut Tx, loop_id: LoopId, latest: Timestamp) -> Result<()> {
    sql!(
        "UPDATE runs SET ready_at = $2 WHERE status = 'queued' AND loop_id = $1 AND ready_at > $2 AND backoff IS NULL",
        loop_id,
        latest
    )
    .run(tx)
    .await
}

pub async fn set_max_open(tx: &mut Tx, loop_id: LoopId, max_open: u64) -> Result<()> {
    sql!(
        "UPDATE runs SET max_open = $2 WHERE status = 'queued' AND loop_id = $1 AND max_open IS NOT NULL",
        loop_id,
        max_open
    )
    .run(tx)
    .await
}
