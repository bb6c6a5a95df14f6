//! A worker's hold on a run: the fence around its writes, and what lets the run go on elsewhere.
//!
//! Invariant: a store with a hold commits nothing once the run has been placed anew or the worker's lease has lapsed.

use std::{fs::File, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use rondo_core::{ids::RunId, run::Ending};
use serde::{Deserialize, Serialize};
use sqlx::{
    Any, AnyConnection, Transaction,
    any::{AnyArguments, AnyRow},
    query::Query,
};
use tempfile::TempPath;
use uuid::Uuid;

use crate::{
    Blobs, Store,
    columns::{Columns, integer},
};

/// One placing of a run on a worker. It is all that Temporal is told, so its names are part of every history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub run: RunId,
    pub stint: u64,
}

#[derive(Clone)]
pub(crate) struct Hold {
    ticket: Ticket,
    is_leased: Arc<dyn Fn() -> bool + Send + Sync>,
}

#[derive(Debug, thiserror::Error)]
#[error("the run is no longer this worker's")]
pub struct Superseded;

pub struct TakenUp {
    pub halt: Option<Ending>,
    /// The stint that made the run's current workspace, unless it has had none.
    pub built_in: Option<u64>,
}

impl Store {
    pub fn holding(&self, ticket: Ticket, is_leased: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { hold: Some(Hold { ticket, is_leased: Arc::new(is_leased) }), ..self.clone() }
    }

    /// To be called before anything is done for the run.
    pub async fn take_up(&self, run: RunId) -> Result<TakenUp> {
        let mut tx = self.begin_own().await?;
        let before = sqlx::query("SELECT halt, built_in FROM runs WHERE id = $1");
        let before = before.bind(run.to_string()).fetch_one(&mut *tx).await?;
        let update = sqlx::query(
            "UPDATE runs SET held_by = worker, held_in = stint, built_in = COALESCE(built_in, stint) WHERE id = $1",
        );
        update.bind(run.to_string()).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(TakenUp {
            halt: before.optional("halt", AnyRow::json)?,
            built_in: before.optional("built_in", AnyRow::count)?,
        })
    }

    /// Records that this stint has made the workspace anew, so that no other worker takes its own for current.
    pub async fn record_workspace(&self, run: RunId) -> Result<()> {
        self.write_own(sqlx::query("UPDATE runs SET built_in = stint WHERE id = $1").bind(run.to_string())).await
    }

    /// It is sealed, because a workspace may hold secrets.
    pub async fn save_checkpoint(&self, blobs: &Blobs, run: RunId, archive: File) -> Result<()> {
        let key = format!("checkpoints/{run}/{}", Uuid::now_v7());
        let writer = blobs.clone();
        let cipher = self.cipher.clone();
        let place = key.clone();
        let _unless_sent = blobs.is_remote().then(|| TempPath::try_from_path(blobs.path(&key))).transpose()?;
        let seal = move || writer.put_with(&place, |sealed| cipher.seal_stream(&place, archive, sealed));
        tokio::task::spawn_blocking(seal).await??;
        blobs.publish(&key).await?;
        let earlier = self.checkpoint(run).await?;
        self.write_own(sqlx::query("UPDATE runs SET checkpoint = $2 WHERE id = $1").bind(run.to_string()).bind(&key))
            .await?;
        if let Some(earlier) = earlier { blobs.remove(&earlier).await } else { Ok(()) }
    }

    /// Tells whether there is one.
    pub async fn load_checkpoint(&self, blobs: &Blobs, run: RunId, into: &Path) -> Result<bool> {
        let Some(key) = self.checkpoint(run).await? else { return Ok(false) };
        let Some(sealed) = blobs.local_copy(&key).await? else { return Ok(false) };
        let cipher = self.cipher.clone();
        let archive = File::create(into)?;
        let open = move || {
            let sealed = sealed;
            cipher.open_stream(&key, File::open(&sealed.path)?, archive)
        };
        tokio::task::spawn_blocking(open).await?.map(|()| true)
    }

    /// For a run that has finished.
    pub async fn drop_checkpoints(&self, blobs: &Blobs, run: RunId) -> Result<()> {
        blobs.remove_folder(&format!("checkpoints/{run}")).await
    }

    /// How much of an unfinished run's transcript other machines can read.
    pub async fn live_log_length(&self, run: RunId) -> Result<u64> {
        let query = sqlx::query("SELECT COALESCE(MAX(after), 0) AS length FROM live_logs WHERE run_id = $1");
        query.bind(run.to_string()).fetch_one(&self.reader).await?.count("length")
    }

    pub async fn extend_live_log(&self, run: RunId, offset: u64, piece: &[u8]) -> Result<()> {
        let insert =
            sqlx::query("INSERT INTO live_logs (run_id, after, piece) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let after = integer(offset + piece.len() as u64);
        self.write_own(insert.bind(run.to_string()).bind(after).bind(BASE64.encode(piece))).await
    }

    /// Some of what follows `offset`.
    pub async fn live_log(&self, run: RunId, offset: u64) -> Result<Vec<u8>> {
        let query =
            sqlx::query("SELECT after, piece FROM live_logs WHERE run_id = $1 AND after > $2 ORDER BY after LIMIT 32");
        let mut log = Vec::new();
        for row in query.bind(run.to_string()).bind(integer(offset)).fetch_all(&self.reader).await? {
            let piece = BASE64.decode(row.text("piece")?)?;
            let wanted = row.count("after")? - offset - log.len() as u64;
            log.extend(&piece[piece.len().saturating_sub(wanted as usize)..]);
        }
        Ok(log)
    }

    /// The key of the folder for the artifacts that this store is about to record. Each stint has its own, so that a
    /// superseded worker cannot write over its successor's.
    pub fn artifacts_folder(&self, run: RunId) -> String {
        match self.hold.as_ref().map(|hold| hold.ticket.stint) {
            Some(stint @ 2..) => format!("artifacts/{run}.{stint}"),
            _ => format!("artifacts/{run}"),
        }
    }

    /// For a statement that touches only what is the run's own, and so need not wait for the other writers.
    pub(crate) async fn write_own(&self, statement: Query<'_, Any, AnyArguments>) -> Result<()> {
        if self.hold.is_none() {
            return self.write_alone(statement).await;
        }
        let mut tx = self.begin_own().await?;
        statement.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// It locks the run's row, so that the run is not taken away before the transaction ends.
    pub(crate) async fn check_hold(&self, db: &mut AnyConnection) -> Result<()> {
        let Some(Hold { ticket, is_leased }) = &self.hold else { return Ok(()) };
        let query =
            sqlx::query("SELECT id FROM runs WHERE id = $1 AND stint = $2 AND worker IS NOT NULL FOR NO KEY UPDATE");
        let placed = query.bind(ticket.run.to_string()).bind(integer(ticket.stint)).fetch_optional(db).await?;
        ensure!(placed.is_some() && is_leased(), Superseded);
        Ok(())
    }

    async fn begin_own(&self) -> Result<Transaction<'static, Any>> {
        let mut tx = self.writer.begin().await?;
        self.check_hold(&mut tx).await?;
        Ok(tx)
    }

    async fn checkpoint(&self, run: RunId) -> Result<Option<String>> {
        let query = sqlx::query("SELECT checkpoint FROM runs WHERE id = $1").bind(run.to_string());
        query.fetch_one(&self.reader).await?.optional("checkpoint", AnyRow::text)
    }
}
