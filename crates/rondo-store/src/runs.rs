//! Runs: their progress while they go on, and their record once they have finished.

use anyhow::{Context, Result};
use jiff::Timestamp;
use rondo_core::{
    definition::Definition,
    ids::{LoopId, RunId},
    progress::Progress,
    run::{Artifact, Base, Run, RunStatus},
};
use sqlx::any::AnyRow;

use crate::{
    Store,
    columns::{Columns, integer},
    ledger,
};

/// A run with all that the engine needs to go on with it.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub id: RunId,
    pub loop_id: LoopId,
    pub loop_created_at: Timestamp,
    /// Frozen when the run was admitted.
    pub definition: Definition,
    pub base: Option<Base>,
    pub status: RunStatus,
    pub progress: Progress,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl Store {
    pub async fn stored_run(&self, id: RunId) -> Result<StoredRun> {
        let row = sqlx::query(
            "SELECT runs.*, loops.created_at AS loop_created_at
             FROM runs JOIN loops ON loops.id = runs.loop_id WHERE runs.id = $1",
        )
        .bind(id.to_string())
        .fetch_optional(&self.reader)
        .await?
        .with_context(|| format!("there is no run {id}"))?;
        Ok(StoredRun {
            id,
            loop_id: row.parsed("loop_id")?,
            loop_created_at: row.time("loop_created_at")?,
            definition: row.json("definition")?,
            base: row.optional("base", AnyRow::json)?,
            status: row.parsed("status")?,
            progress: row.json("progress")?,
            created_at: row.time("created_at")?,
            finished_at: row.optional("finished_at", AnyRow::time)?,
        })
    }

    pub async fn run(&self, id: RunId) -> Result<Run> {
        let StoredRun { loop_id, definition, base, status, progress, created_at, finished_at, .. } =
            self.stored_run(id).await?;
        let ending = progress.ending.filter(|_| status == RunStatus::Finished);
        Ok(Run {
            id,
            loop_id,
            status,
            outcome: ending.as_ref().map(|ending| ending.reason.outcome()),
            reason: ending.as_ref().map(|ending| ending.reason),
            detail: ending.map(|ending| ending.detail),
            summary: progress.summary,
            attempts: progress.attempts,
            spend: self.spend(id).await?,
            limits_enforced_by: progress.prepared.as_ref().map(|prepared| prepared.enforcement),
            agent: progress.prepared.map(|prepared| prepared.agent),
            model: definition.worker.model().map(str::to_owned),
            loop_name: definition.name,
            base_commit: base.map(|base| base.commit),
            changes: progress.work.changes,
            checks: progress.checks,
            artifacts: self.artifacts(id).await?,
            refused_hosts: progress.refused_hosts,
            notes: [progress.notes, progress.work.notes].concat(),
            created_at,
            finished_at,
        })
    }

    pub async fn unfinished_runs(&self) -> Result<Vec<RunId>> {
        let rows =
            sqlx::query("SELECT id FROM runs WHERE status <> 'finished' ORDER BY id").fetch_all(&self.reader).await?;
        rows.iter().map(|row| row.parsed("id")).collect()
    }

    /// Does nothing to a finished run.
    pub async fn save_progress(&self, id: RunId, progress: &Progress) -> Result<()> {
        let mut tx = self.write().await?;
        sqlx::query("UPDATE runs SET progress = $2 WHERE id = $1 AND status <> 'finished'")
            .bind(id.to_string())
            .bind(serde_json::to_string(progress)?)
            .execute(&mut *tx)
            .await?;
        Ok(tx.commit().await?)
    }

    /// Records the ending and the artifacts, whose blobs must already be stored. Only the first call has an effect.
    pub async fn finish(&self, id: RunId, progress: &Progress, artifacts: &[Artifact], now: Timestamp) -> Result<()> {
        let ending = progress.ending.as_ref().context("a run cannot finish without an ending")?;
        let mut tx = self.write().await?;
        let updated = sqlx::query(
            "UPDATE runs SET status = 'finished', outcome = $2, progress = $3, finished_at = $4
             WHERE id = $1 AND status <> 'finished'",
        )
        .bind(id.to_string())
        .bind(ending.reason.outcome().to_string())
        .bind(serde_json::to_string(progress)?)
        .bind(now.as_millisecond())
        .execute(&mut *tx)
        .await?;
        if updated.rows_affected() == 0 {
            return Ok(());
        }
        for (artifact, position) in artifacts.iter().zip(0_i64..) {
            sqlx::query(
                "INSERT INTO artifacts (run_id, position, name, kind, bytes, made_by) VALUES ($1, $2, $3, $4, $5, $6)",
            )
            .bind(id.to_string())
            .bind(position)
            .bind(&artifact.name)
            .bind(artifact.kind.to_string())
            .bind(integer(artifact.bytes))
            .bind(&artifact.made_by)
            .execute(&mut *tx)
            .await?;
        }
        ledger::keep_open_calls(&mut tx, id).await?;
        Ok(tx.commit().await?)
    }

    async fn artifacts(&self, id: RunId) -> Result<Vec<Artifact>> {
        let query = sqlx::query("SELECT * FROM artifacts WHERE run_id = $1 ORDER BY position").bind(id.to_string());
        let read = |row: &AnyRow| {
            let (name, made_by) = (row.parsed("name")?, row.parsed("made_by")?);
            Ok(Artifact { name, kind: row.parsed("kind")?, bytes: row.count("bytes")?, made_by })
        };
        query.fetch_all(&self.reader).await?.iter().map(read).collect()
    }
}
