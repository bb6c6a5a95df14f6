//! Admission: the one transaction through which every run starts.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    admission::{self, Admission, Standing, Verdict},
    definition::Definition,
    ids::{FireId, LoopId, RunId},
    progress::Progress,
    run::{Base, RunStatus},
};
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Store,
    columns::Columns,
    tallies::{self, Change, Periods},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Fire {
    pub id: FireId,
    pub loop_id: LoopId,
    pub admission: Admission,
    pub run_id: Option<RunId>,
}

impl Store {
    /// Saves the definition under its name, decides whether it may run, and records the fire and any run.
    pub async fn fire(&self, definition: &Definition, base: Option<&Base>, run: RunId, now: Timestamp) -> Result<Fire> {
        let keys = serde_json::to_string(definition)?;
        let mut tx = self.write().await?;
        let (loop_id, created_at) = save_loop(&mut tx, &definition.name, &keys, now).await?;

        let periods = Periods::new(loop_id, run, tallies::day(definition, now));
        let ([_, day, total], [_, day_cap, total_cap]) = (periods.read(&mut tx).await?, definition.limits.caps);
        let standing = Standing {
            created_at,
            day_runs: day.runs,
            total_runs: total.runs,
            day: day.against(day_cap),
            total: total.against(total_cap),
        };
        let admission = admission::admit(&definition.limits, &standing, now);
        let run_id = (admission.verdict == Verdict::Started).then_some(run);
        let fire = Fire { id: Uuid::now_v7().into(), loop_id, admission, run_id };

        if run_id.is_some() {
            sqlx::query(
                "INSERT INTO runs (id, loop_id, definition, base, status, progress, created_at)
                 VALUES ($1, $2, $3, $4, $5, $6, $7)",
            )
            .bind(run.to_string())
            .bind(loop_id.to_string())
            .bind(keys)
            .bind(base.map(serde_json::to_string).transpose()?)
            .bind(RunStatus::Running.to_string())
            .bind(serde_json::to_string(&Progress::default())?)
            .bind(now.as_millisecond())
            .execute(&mut *tx)
            .await?;
            periods.add(&mut tx, Change { runs: 1, ..Change::default() }).await?;
        }
        insert_fire(&mut tx, &fire, now).await?;
        tx.commit().await?;
        Ok(fire)
    }

    /// A loop's latest fires, newest first.
    pub async fn fires(&self, loop_id: LoopId, limit: u16) -> Result<Vec<Fire>> {
        let query = sqlx::query("SELECT * FROM fires WHERE loop_id = $1 ORDER BY id DESC LIMIT $2");
        let rows = query.bind(loop_id.to_string()).bind(i64::from(limit)).fetch_all(&self.reader).await?;
        rows.iter().map(read_fire).collect()
    }
}

async fn save_loop(db: &mut AnyConnection, name: &str, keys: &str, now: Timestamp) -> Result<(LoopId, Timestamp)> {
    let row = sqlx::query(
        "INSERT INTO loops (id, name, definition, revision, created_at) VALUES ($1, $2, $3, 1, $4)
         ON CONFLICT (name) DO UPDATE SET
            definition = $3, revision = loops.revision + CASE WHEN loops.definition = $3 THEN 0 ELSE 1 END
         RETURNING id, created_at",
    )
    .bind(Uuid::now_v7().to_string())
    .bind(name)
    .bind(keys)
    .bind(now.as_millisecond())
    .fetch_one(db)
    .await?;
    Ok((row.parsed("id")?, row.time("created_at")?))
}

async fn insert_fire(db: &mut AnyConnection, fire: &Fire, now: Timestamp) -> Result<()> {
    sqlx::query(
        "INSERT INTO fires (id, loop_id, verdict, reason, detail, run_id, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
    )
    .bind(fire.id.to_string())
    .bind(fire.loop_id.to_string())
    .bind(fire.admission.verdict.to_string())
    .bind(fire.admission.reason.to_string())
    .bind(fire.admission.detail.clone())
    .bind(fire.run_id.map(|run| run.to_string()))
    .bind(now.as_millisecond())
    .execute(db)
    .await?;
    Ok(())
}

fn read_fire(row: &AnyRow) -> Result<Fire> {
    let (verdict, reason) = (row.parsed("verdict")?, row.parsed("reason")?);
    Ok(Fire {
        id: row.parsed("id")?,
        loop_id: row.parsed("loop_id")?,
        admission: Admission { verdict, reason, detail: row.optional("detail", AnyRow::parsed)? },
        run_id: row.optional("run_id", AnyRow::parsed)?,
    })
}
