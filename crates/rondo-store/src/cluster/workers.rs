//! Workers and their leases. Only the database's clock judges a lease, since the machines' clocks may differ.

use std::time::Duration;

use jiff::Timestamp;
use rondo_core::{
    cluster::{Worker, WorkerStatus},
    ids::{LoopId, RunId},
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
};

const NOW: &str = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)";

/// What a worker says of itself.
#[derive(Clone, Debug)]
pub struct Registration {
    pub name: String,
    pub labels: Vec<String>,
    pub capacity: u64,
    pub lease: Duration,
    pub is_draining: bool,
    /// The status that keeps it from taking runs, if it has one.
    pub hindrance: Option<WorkerStatus>,
}

#[derive(Debug, PartialEq)]
pub enum Renewal {
    Renewed {
        is_draining: bool,
    },
    /// The lease had run out, and the worker's runs have been taken from it.
    Lapsed,
    /// Another process has registered under the worker's name.
    Displaced,
}

from_row! {
    struct Row {
        name: String,
        labels: String,
        capacity: u64,
        running: u64,
        version: String,
        seen_at: Timestamp,
        is_lost: bool,
        is_draining: bool,
        hindrance: Option<WorkerStatus>,
    }
}

pub async fn insert(tx: &mut Tx, worker: &Registration, lease_token: &str) -> Result<()> {
    let text = format!(
        "INSERT INTO workers (name, lease_token, labels, capacity, version, is_draining, hindrance, seen_at, alive_until)
         VALUES ($1, $2, $3, $4, $5, $6, $7, {NOW}, $8 + {NOW})"
    );
    sql!(
        text,
        worker.name,
        lease_token,
        worker.labels.join(" "),
        worker.capacity,
        env!("CARGO_PKG_VERSION"),
        worker.is_draining,
        worker.hindrance,
        millis(worker.lease)
    )
    .run(tx)
    .await
}

/// It goes by the readers' connections and takes no lock, so that a busy database costs no worker its runs.
pub async fn renew_lease(store: &Store, worker: &Registration, lease_token: &str) -> Result<Renewal> {
    let db = &mut store.read();
    let text = format!(
        "UPDATE workers SET is_draining = GREATEST(is_draining, $3), hindrance = $4, seen_at = {NOW}, alive_until = $5 + {NOW}
         WHERE name = $1 AND lease_token = $2 RETURNING is_draining"
    );
    let update = sql!(text, worker.name, lease_token, worker.is_draining, worker.hindrance, millis(worker.lease));
    if let Some(is_draining) = update.optional(db).await? {
        return Ok(Renewal::Renewed { is_draining });
    }
    let other = sql!("SELECT name FROM workers WHERE name = $1 AND lease_token IS NOT NULL", worker.name);
    Ok(if other.exists(db).await? { Renewal::Displaced } else { Renewal::Lapsed })
}

/// Lists the workers by name. A database that is not shared has none.
pub async fn list(db: &mut Conn) -> Result<Vec<Worker>> {
    if !db.is_shared {
        return Ok(Vec::new());
    }
    let text = format!(
        "SELECT workers.*,
                (SELECT CAST(COALESCE(SUM(1 + extra_slots), 0) AS BIGINT) FROM runs WHERE worker = workers.name) AS running,
                CASE WHEN lease_token IS NULL OR alive_until < {NOW} THEN 1 ELSE 0 END AS is_lost
         FROM workers ORDER BY name"
    );
    Ok(sql!(text).all::<Row>(db).await?.into_iter().map(Worker::from).collect())
}

pub async fn has_lease(db: &mut Conn, name: &str, lease_token: &str) -> Result<bool> {
    sql!("SELECT name FROM workers WHERE name = $1 AND lease_token = $2", name, lease_token).exists(db).await
}

pub async fn has_lapsed_lease(db: &mut Conn) -> Result<bool> {
    sql!(format!("SELECT name FROM workers WHERE lease_token IS NOT NULL AND alive_until < {NOW}")).exists(db).await
}

/// Ends the leases that have run out, and gives the names of their workers.
pub async fn end_lapsed_leases(tx: &mut Tx) -> Result<Vec<String>> {
    sql!(format!(
        "UPDATE workers SET lease_token = NULL WHERE lease_token IS NOT NULL AND alive_until < {NOW} RETURNING name"
    ))
    .all(tx)
    .await
}

pub async fn set_draining(tx: &mut Tx, name: &str) -> Result<()> {
    sql!("UPDATE workers SET is_draining = 1 WHERE name = $1", name).run(tx).await
}

pub async fn delete(tx: &mut Tx, name: &str) -> Result<()> {
    sql!("DELETE FROM workers WHERE name = $1", name).run(tx).await
}

/// Deletes a worker that has no run, and tells whether it did.
pub async fn delete_if_idle(tx: &mut Tx, name: &str) -> Result<bool> {
    let delete =
        sql!("DELETE FROM workers WHERE name = $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE worker = $1)", name);
    Ok(delete.changed_rows(tx).await? > 0)
}

/// Deletes the lost workers that have no orphans, and have not been seen for `age`.
pub async fn delete_lost(store: &Store, age: Duration) -> Result<()> {
    let text = format!(
        "DELETE FROM workers WHERE lease_token IS NULL AND name NOT IN (SELECT worker FROM orphans) AND seen_at + $1 < {NOW}"
    );
    sql!(text, millis(age)).run_alone(store).await
}

/// Records an orphan: a sandbox that a lost worker had, and whose end it has yet to report.
pub async fn insert_orphan(tx: &mut Tx, worker: &str, loop_id: LoopId, run: RunId) -> Result<()> {
    sql!(
        "INSERT INTO orphans (worker, loop_id, run_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        worker,
        loop_id,
        run
    )
    .run(tx)
    .await
}

/// Gives the loop of each orphan that the worker had.
pub async fn delete_orphans(tx: &mut Tx, worker: &str) -> Result<Vec<LoopId>> {
    sql!("DELETE FROM orphans WHERE worker = $1 RETURNING loop_id", worker).all(tx).await
}

/// Gives the worker of each of a loop's orphans.
pub async fn orphans_of(db: &mut Conn, loop_id: LoopId) -> Result<Vec<String>> {
    sql!("SELECT worker FROM orphans WHERE loop_id = $1", loop_id).all(db).await
}

impl From<Row> for Worker {
    fn from(Row { name, labels, capacity, running, version, seen_at, is_lost, is_draining, hindrance }: Row) -> Self {
        let status = match hindrance {
            _ if is_lost => WorkerStatus::Lost,
            _ if is_draining => WorkerStatus::Draining,
            hindrance => hindrance.unwrap_or(WorkerStatus::Ready),
        };
        Self {
            name,
            status,
            labels: labels.split_whitespace().map(str::to_owned).collect(),
            capacity,
            running,
            version,
            seen_at,
        }
    }
}

fn millis(length: Duration) -> u64 {
    length.as_millis() as u64
}
