//! The machines that run sandboxes, and their leases. Only PostgreSQL has them, and its clock alone judges a lease.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied},
    ids::LoopId,
    words,
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Store, audit,
    columns::{Columns, integer, storable},
    lifecycle, loops,
    peers::{self, Channel},
    queue,
    tenancy::needs_operator,
};

/// Puts the database's time between two parts of a statement.
macro_rules! now_between {
    ($first:literal $(, $rest:literal)+) => {
        concat!($first $(, "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)", $rest)+)
    };
}

words! {
    pub enum WorkerStatus { Ready, Draining, LowDisk, NoTemporal, Lost }
}

/// The serialised names are public.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Worker {
    pub name: String,
    pub status: WorkerStatus,
    pub labels: Vec<String>,
    pub capacity: u64,
    pub running: u64,
    pub version: String,
    #[schemars(with = "String")]
    pub seen_at: Timestamp,
}

/// What a worker says of itself.
#[derive(Clone, Debug)]
pub struct Registration {
    pub name: String,
    pub labels: Vec<String>,
    pub capacity: u64,
    pub lease: Duration,
    pub is_draining: bool,
    pub hindrance: Option<WorkerStatus>,
}

#[derive(Debug, PartialEq)]
pub enum Renewal {
    Renewed {
        is_draining: bool,
    },
    /// Its runs have been taken from it.
    Lapsed,
    /// Another process has registered under its name.
    Displaced,
}

impl Store {
    /// With this a worker reports that it has no sandbox. Gives the token by which it renews its lease.
    pub async fn register_worker(&self, worker: &Registration, now: Timestamp) -> Result<String> {
        let mut tx = self.write().await?;
        let life = Uuid::new_v4().to_string();
        release_runs(&mut tx, &worker.name).await?;
        forget(&mut tx, &worker.name, now).await?;
        let insert =
            sqlx::query(now_between!(
            "INSERT INTO workers (name, life, labels, capacity, version, is_draining, hindrance, seen_at, alive_until)
             VALUES ($1, $2, $3, $4, $5, $6, $7, ", ", $8 + ", ")"
        ));
        let insert = insert.bind(&worker.name).bind(&life).bind(worker.labels.join(" ")).bind(integer(worker.capacity));
        let insert = insert.bind(env!("CARGO_PKG_VERSION")).bind(i64::from(worker.is_draining));
        insert.bind(worker.hindrance.map(|it| it.to_string())).bind(millis(worker.lease)).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(life)
    }

    /// It waits for no other writer, so that a busy database costs no worker its runs.
    pub async fn renew_lease(&self, worker: &Registration, life: &str) -> Result<Renewal> {
        let update = sqlx::query(now_between!(
            "UPDATE workers SET is_draining = GREATEST(is_draining, $3), hindrance = $4, seen_at = ",
            ", alive_until = $5 + ",
            " WHERE name = $1 AND life = $2 RETURNING is_draining"
        ));
        let update = update.bind(&worker.name).bind(life).bind(i64::from(worker.is_draining));
        let update = update.bind(worker.hindrance.map(|it| it.to_string())).bind(millis(worker.lease));
        if let Some(row) = update.fetch_optional(&self.reader).await? {
            return Ok(Renewal::Renewed { is_draining: row.flag("is_draining")? });
        }
        let other = sqlx::query("SELECT name FROM workers WHERE name = $1 AND life IS NOT NULL").bind(&worker.name);
        Ok(if other.fetch_optional(&self.reader).await?.is_some() { Renewal::Displaced } else { Renewal::Lapsed })
    }

    /// Removes a worker that has no run. Tells whether it did.
    pub async fn deregister_worker(&self, name: &str) -> Result<bool> {
        let mut tx = self.write().await?;
        let delete =
            sqlx::query("DELETE FROM workers WHERE name = $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE worker = $1)");
        let is_gone = delete.bind(name).execute(&mut *tx).await?.rows_affected() > 0;
        tx.commit().await?;
        Ok(is_gone)
    }

    /// Takes their runs from the workers whose leases have run out. Gives their names.
    pub async fn release_lost_workers(&self, now: Timestamp) -> Result<Vec<String>> {
        let any = sqlx::query(now_between!("SELECT name FROM workers WHERE life IS NOT NULL AND alive_until < ", ""));
        if any.fetch_optional(&self.reader).await?.is_none() {
            return Ok(Vec::new());
        }
        let mut tx = self.write().await?;
        let lose =
            now_between!("UPDATE workers SET life = NULL WHERE life IS NOT NULL AND alive_until < ", " RETURNING name");
        let lost: Vec<String> = sqlx::query_scalar(lose).fetch_all(&mut *tx).await?;
        for name in &lost {
            for of in release_runs(&mut tx, name).await? {
                settle(&mut tx, of, now).await?;
            }
        }
        tx.commit().await?;
        Ok(lost)
    }

    /// A lost worker that owes no report is listed for a day.
    pub async fn expire_workers(&self) -> Result<()> {
        self.write_alone(sqlx::query(now_between!(
            "DELETE FROM workers WHERE life IS NULL AND name NOT IN (SELECT worker FROM orphans) AND seen_at + 86400000 < ", ""
        )))
        .await
    }

    pub async fn workers(&self, caller: &Caller) -> Result<Vec<Worker>> {
        needs_operator(caller)?;
        if self.address.is_some() { all(&mut *self.reader.acquire().await?).await } else { Ok(Vec::new()) }
    }

    /// It takes no further run, and exits after its last.
    pub async fn drain_worker(&self, caller: &Caller, name: &str, now: Timestamp) -> Result<Worker> {
        needs_operator(caller)?;
        let mut tx = self.write().await?;
        sqlx::query("UPDATE workers SET is_draining = 1 WHERE name = $1")
            .bind(storable(name))
            .execute(&mut *tx)
            .await?;
        let drained = self.find_worker(&mut tx, name).await?;
        audit::record(&mut tx, caller, "worker.drain", name, now).await?;
        tx.commit().await?;
        Ok(drained)
    }

    /// The operator vouches that a lost worker's machine is gone, in place of its report.
    pub async fn remove_worker(&self, caller: &Caller, name: &str, now: Timestamp) -> Result<Worker> {
        needs_operator(caller)?;
        let mut tx = self.write().await?;
        let removed = self.find_worker(&mut tx, name).await?;
        if removed.status != WorkerStatus::Lost {
            bail!(Denied::Conflict(format!("{name} is alive; drain it instead")));
        }
        release_runs(&mut tx, name).await?;
        forget(&mut tx, name, now).await?;
        audit::record(&mut tx, caller, "worker.remove", name, now).await?;
        tx.commit().await?;
        Ok(removed)
    }

    async fn find_worker(&self, db: &mut AnyConnection, name: &str) -> Result<Worker> {
        let workers = if self.address.is_some() { all(db).await? } else { Vec::new() };
        Ok(workers.into_iter().find(|worker| worker.name == name).ok_or(Denied::NotFound("worker"))?)
    }
}

pub(crate) async fn all(db: &mut AnyConnection) -> Result<Vec<Worker>> {
    let query = sqlx::query(now_between!(
        "SELECT workers.*, (SELECT COUNT(*) FROM runs WHERE worker = workers.name) AS running,
                CAST(CASE WHEN life IS NULL OR alive_until < ",
        " THEN 1 ELSE 0 END AS BIGINT) AS is_lost
         FROM workers ORDER BY name"
    ));
    query.fetch_all(db).await?.iter().map(read).collect()
}

/// The worker of each of a loop's sandboxes whose end has not been reported.
pub(crate) async fn unreported(db: &mut AnyConnection, of: LoopId) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar("SELECT worker FROM orphans WHERE loop_id = $1").bind(of.to_string()).fetch_all(db).await?)
}

/// Gives the loops of those that the worker had taken up.
async fn release_runs(db: &mut AnyConnection, worker: &str) -> Result<Vec<LoopId>> {
    let release = sqlx::query(
        "UPDATE runs SET worker = NULL, hand_at = NULL WHERE worker = $1 RETURNING id, loop_id, stint, held_in",
    );
    let mut loops = Vec::new();
    for row in release.bind(worker).fetch_all(&mut *db).await? {
        if row.optional("held_in", AnyRow::count)? == Some(row.count("stint")?) {
            queue::interrupt(db, row.parsed("id")?).await?;
            let insert =
                sqlx::query("INSERT INTO orphans (worker, loop_id, run_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
            insert.bind(worker).bind(row.text("loop_id")?).bind(row.text("id")?).execute(&mut *db).await?;
            loops.push(row.parsed("loop_id")?);
        }
    }
    Ok(loops)
}

/// Completes the receipts that were waiting for the worker.
async fn forget(db: &mut AnyConnection, worker: &str, now: Timestamp) -> Result<()> {
    sqlx::query("DELETE FROM workers WHERE name = $1").bind(worker).execute(&mut *db).await?;
    for row in
        sqlx::query("DELETE FROM orphans WHERE worker = $1 RETURNING loop_id").bind(worker).fetch_all(&mut *db).await?
    {
        settle(db, row.parsed("loop_id")?, now).await?;
    }
    peers::signal(db, Channel::Changes, None).await
}

async fn settle(db: &mut AnyConnection, id: LoopId, now: Timestamp) -> Result<()> {
    let mut of = loops::load(db, id).await?;
    lifecycle::settle(db, &mut of, now).await?;
    peers::signal(db, Channel::Changes, Some(id)).await
}

fn read(row: &AnyRow) -> Result<Worker> {
    let status = match (row.flag("is_lost")?, row.flag("is_draining")?, row.optional("hindrance", AnyRow::parsed)?) {
        (true, ..) => WorkerStatus::Lost,
        (_, true, _) => WorkerStatus::Draining,
        (.., hindrance) => hindrance.unwrap_or(WorkerStatus::Ready),
    };
    Ok(Worker {
        name: row.text("name")?,
        status,
        labels: row.text("labels")?.split_whitespace().map(str::to_owned).collect(),
        capacity: row.count("capacity")?,
        running: row.count("running")?,
        version: row.text("version")?,
        seen_at: row.time("seen_at")?,
    })
}

fn millis(length: Duration) -> i64 {
    integer(length.as_millis() as u64)
}
