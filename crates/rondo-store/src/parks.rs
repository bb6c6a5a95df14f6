//! Providers that have turned Rondo away, and the served runs that wait for them.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    ids::RunId,
    progress::Progress,
    run::{Park, Reason},
};

use crate::{
    Store,
    columns::Columns,
    loops, notices,
    peers::{self, Channel},
};

/// Between the starts of parked runs, so that they do not all come back at once.
const STAGGER_MILLIS: i64 = 2000;

impl Store {
    /// The wait that is in force for a model of a credential, which is named by its provider and by the org if it is the
    /// org's own.
    pub async fn park(&self, credential: &str, model: &str, now: Timestamp) -> Result<Option<Park>> {
        let query = sqlx::query("SELECT * FROM parks WHERE credential IN ($1, $2)");
        let rows = query.bind(credential).bind(model_key(credential, model)).fetch_all(&self.reader).await?;
        let parks = rows.iter().map(|row| row.json::<Park>("park")).collect::<Result<Vec<_>>>()?;
        Ok(parks.into_iter().filter(|park| park.until > now).max_by_key(|park| park.until))
    }

    /// A refused key holds back all of its models, and anything else only `model`. A shorter wait does not replace a
    /// longer one.
    pub async fn set_park(&self, credential: &str, model: &str, park: &Park, now: Timestamp) -> Result<()> {
        let key = if park.reason == Reason::KeyRejected { credential.to_owned() } else { model_key(credential, model) };
        let mut tx = self.write().await?;
        // Agents choose the names of models, so the waits that are over must not pile up.
        for row in sqlx::query("SELECT * FROM parks").fetch_all(&mut *tx).await? {
            let other_key = row.text("credential")?;
            let until = row.json::<Park>("park")?.until;
            if until <= now || (other_key == key && until < park.until) {
                sqlx::query("DELETE FROM parks WHERE credential = $1").bind(other_key).execute(&mut *tx).await?;
            }
        }
        let insert = sqlx::query("INSERT INTO parks (credential, park) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        insert.bind(key).bind(serde_json::to_string(park)?).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Puts a running run back in the queue, unless it has been told to end.
    pub async fn park_run(&self, run: RunId, progress: &Progress, park: &Park, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let update = sqlx::query(
            "UPDATE runs SET status = 'queued', progress = $2, awaits = $3, worker = NULL, hand_at = NULL,
                ready_at = $4 + $5 * (SELECT COUNT(*) FROM runs WHERE status = 'queued' AND awaits IS NOT NULL)
             WHERE id = $1 AND status = 'running' AND halt IS NULL RETURNING loop_id",
        )
        .bind(run.to_string())
        .bind(serde_json::to_string(progress)?)
        .bind(serde_json::to_string(park)?)
        .bind(park.until.as_millisecond())
        .bind(STAGGER_MILLIS);
        if let Some(row) = update.fetch_optional(&mut *tx).await? {
            let mut of = loops::load(&mut tx, row.parsed("loop_id")?).await?;
            of.state.awaits = Some(park.clone());
            of.tell_of_park(run, park);
            notices::post(&mut tx, &mut of, now).await?;
            loops::save(&mut tx, &of).await?;
            peers::signal(&mut tx, Channel::Changes, None).await?;
        }
        Ok(tx.commit().await?)
    }

    /// For when a key may have been replaced.
    pub async fn retry_rejected_keys(&self) -> Result<()> {
        let mut tx = self.write().await?;
        let statements = [
            "DELETE FROM parks WHERE park LIKE $1",
            "UPDATE runs SET ready_at = 0 WHERE status = 'queued' AND awaits LIKE $1",
        ];
        for statement in statements {
            sqlx::query(statement).bind(format!("%\"{}\"%", Reason::KeyRejected)).execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }
}

fn model_key(credential: &str, model: &str) -> String {
    format!("{credential}\n{model}")
}
