//! Reservations for model calls. One is committed before its request leaves, with what to book if its process dies.

use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use rondo_core::{
    budget::{self, Amount, Ask, Decision, ProjectLimits},
    charge::{Charge, PartialReply},
    definition::Definition,
    ids::{CallId, RunId},
    money::Usd,
    run::Spend,
};
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Store, StoredRun, Superseded,
    columns::{Columns, integer},
    tallies::{Change, Periods},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Store {
    /// Decides on a request against every cap of the run. A grant holds the call and its output limit.
    pub async fn reserve(&self, run: &StoredRun, ask: &Ask, now: Timestamp) -> Result<Decision<(CallId, u64)>> {
        let periods = Periods::new(run.project, run.loop_id, &run.definition, Some(run.id), now);
        let mut tx = self.write().await?;
        let current = sqlx::query(
            "SELECT halt, loops.definition, projects.limits FROM runs JOIN loops ON loops.id = loop_id
             LEFT JOIN projects ON projects.id = runs.project_id WHERE runs.id = $1",
        );
        let current = current.bind(run.id.to_string()).fetch_one(&mut *tx).await?;
        // Until its driver hears of the halt, and ends the call.
        if current.optional("halt", AnyRow::text)?.is_some() {
            return Ok(Decision::Wait);
        }
        let tallies = periods.read(&mut tx).await?;
        // The loop's own limits can be changed while a run goes on, and the run's cannot.
        let [_, day_cap, total_cap] = current.json::<Definition>("definition")?.limits.caps;
        let shared: ProjectLimits = current.optional("limits", AnyRow::json)?.unwrap_or_default();
        let caps = [run.definition.limits.caps[0], day_cap, total_cap, shared.cap()];
        let accounts: Vec<_> = tallies.iter().zip(caps).map(|(used, cap)| used.against(cap)).collect();
        let output = match budget::decide(ask, &accounts) {
            Decision::Grant(output) => output,
            Decision::Tighten => return Ok(Decision::Tighten),
            Decision::WaitForRoom(scope) => return Ok(Decision::WaitForRoom(scope)),
            Decision::Wait => return Ok(Decision::Wait),
            Decision::OverBudget(limit) => return Ok(Decision::OverBudget(limit)),
            Decision::Unpriced => return Ok(Decision::Unpriced),
        };

        let call = CallId::from(Uuid::now_v7());
        let worst = ask.worst_case(output);
        let tokens = integer(worst.tokens);
        let usd = integer(worst.usd.0);
        let if_lost = Charge::if_lost(PartialReply::default(), ask, output);
        sqlx::query(
            "INSERT INTO model_calls
                (id, run_id, loop_id, periods, model, state, tokens, usd, created_at, tokens_if_lost, usd_if_lost)
             VALUES ($1, $2, $3, $4, $5, 'open', $6, $7, $8, $9, $10)",
        )
        .bind(call.to_string())
        .bind(run.id.to_string())
        .bind(run.loop_id.to_string())
        .bind(periods.stored())
        .bind(&ask.model)
        .bind(tokens)
        .bind(ask.price.map(|_| usd))
        .bind(now.as_millisecond())
        .bind(integer(if_lost.tokens))
        .bind(integer(if_lost.usd.0))
        .execute(&mut *tx)
        .await?;
        let change = Change { reserved_tokens: tokens, reserved_usd: usd, open_calls: 1, ..Change::default() };
        periods.add(&mut tx, change).await?;
        // Only the answer may have been lost.
        tx.commit().await.inspect_err(|_| self.settle_later(call, Charge::default()))?;
        Ok(Decision::Grant((call, output)))
    }

    /// Stores what an open call is to be booked as if its process dies.
    pub async fn update_open_call(&self, call: CallId, if_lost: Amount) -> Result<()> {
        let update = sqlx::query("UPDATE model_calls SET tokens_if_lost = $2, usd_if_lost = $3 WHERE id = $1");
        self.write_alone(update.bind(call.to_string()).bind(integer(if_lost.tokens)).bind(integer(if_lost.usd.0))).await
    }

    /// Replaces a reservation with its charge. A second call does nothing.
    pub async fn settle(&self, call: CallId, charge: Charge) -> Result<()> {
        self.try_to_settle(call, charge).await.inspect_err(|_| self.settle_later(call, charge))
    }

    /// Requests near a cap wait for every open call, so none may be left open. Whoever takes a run away closes its calls.
    fn settle_later(&self, call: CallId, charge: Charge) {
        let store = self.clone();
        let pauses = ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).without_max_times();
        tokio::spawn(async move {
            (|| store.try_to_settle(call, charge)).retry(pauses).when(|error| !error.is::<Superseded>()).await
        });
    }

    async fn try_to_settle(&self, call: CallId, charge: Charge) -> Result<()> {
        let mut tx = self.write().await?;
        let open = sqlx::query("SELECT * FROM model_calls WHERE id = $1 AND state = 'open'").bind(call.to_string());
        if let Some(row) = open.fetch_optional(&mut *tx).await? {
            close(&mut tx, &row, charge).await?;
        }
        Ok(tx.commit().await?)
    }

    /// The other runs of a loop whose calls a request may be waiting for.
    pub async fn runs_with_open_calls(&self, run: &StoredRun) -> Result<Vec<RunId>> {
        let query = sqlx::query(
            "SELECT DISTINCT run_id FROM model_calls WHERE state = 'open' AND loop_id = $1 AND run_id <> $2",
        );
        let rows = query.bind(run.loop_id.to_string()).bind(run.id.to_string()).fetch_all(&self.reader).await?;
        rows.iter().map(|row| row.parsed("run_id")).collect()
    }

    /// For a run whose process has died.
    pub async fn abandon_calls(&self, run: RunId) -> Result<()> {
        let mut tx = self.write().await?;
        close_lost_calls(&mut tx, run).await?;
        Ok(tx.commit().await?)
    }

    /// What a run's ended calls have cost.
    pub async fn spend(&self, run: RunId) -> Result<Spend> {
        let row = sqlx::query(
            "SELECT COUNT(*) AS calls,
                COUNT(CASE WHEN usd IS NULL AND tokens > 0 THEN 1 END) AS unpriced,
                COUNT(CASE WHEN state = 'kept' THEN 1 END) AS kept,
                CAST(COALESCE(SUM(usd), 0) AS BIGINT) AS usd,
                CAST(COALESCE(SUM(estimated_usd), 0) AS BIGINT) AS estimated_usd,
                CAST(COALESCE(SUM(tokens), 0) AS BIGINT) AS tokens,
                CAST(COALESCE(SUM(input_tokens), 0) AS BIGINT) AS input_tokens,
                CAST(COALESCE(SUM(cache_read_tokens), 0) AS BIGINT) AS cache_read_tokens,
                CAST(COALESCE(SUM(cache_write_tokens), 0) AS BIGINT) AS cache_write_tokens,
                CAST(COALESCE(SUM(output_tokens), 0) AS BIGINT) AS output_tokens
             FROM model_calls WHERE run_id = $1 AND state <> 'open'",
        )
        .bind(run.to_string())
        .fetch_one(&self.reader)
        .await?;
        Ok(Spend {
            usd: (row.count("unpriced")? == 0).then_some(Usd(row.count("usd")?)),
            estimated_usd: Usd(row.count("estimated_usd")?),
            tokens: row.count("tokens")?,
            input_tokens: row.count("input_tokens")?,
            cache_read_tokens: row.count("cache_read_tokens")?,
            cache_write_tokens: row.count("cache_write_tokens")?,
            output_tokens: row.count("output_tokens")?,
            calls: row.count("calls")?,
            estimated: row.count("kept")? > 0,
        })
    }
}

/// Books the calls whose reply will never come at their last estimate, so that nobody waits for them.
pub(crate) async fn close_lost_calls(db: &mut AnyConnection, run: RunId) -> Result<()> {
    let open = sqlx::query(
        "SELECT id, periods, tokens, usd,
            COALESCE(tokens_if_lost, tokens) AS tokens_if_lost, COALESCE(usd_if_lost, usd, 0) AS usd_if_lost
         FROM model_calls WHERE run_id = $1 AND state = 'open'",
    );
    for row in open.bind(run.to_string()).fetch_all(&mut *db).await? {
        let amount = Amount { tokens: row.count("tokens_if_lost")?, usd: Usd(row.count("usd_if_lost")?) };
        close(db, &row, Charge { amount, estimated_usd: Some(amount.usd), ..Charge::default() }).await?;
    }
    Ok(())
}

async fn close(db: &mut AnyConnection, call: &AnyRow, Charge { usage, amount, estimated_usd }: Charge) -> Result<()> {
    // A model with no price reserves no dollars, and its cost stays unknown.
    let reserved_usd = call.optional("usd", AnyRow::count)?.map(integer);
    let tokens = integer(amount.tokens);
    let usd = integer(amount.usd.0);
    sqlx::query(
        "UPDATE model_calls SET state = $2, tokens = $3, usd = $4, estimated_usd = $5,
            input_tokens = $6, cache_read_tokens = $7, cache_write_tokens = $8, output_tokens = $9
         WHERE id = $1",
    )
    .bind(call.parsed::<String>("id")?)
    .bind(if estimated_usd.is_some() { "kept" } else { "settled" })
    .bind(tokens)
    .bind(reserved_usd.map(|_| usd))
    .bind(integer(estimated_usd.unwrap_or_default().0))
    .bind(integer(usage.input))
    .bind(integer(usage.cache_read))
    .bind(integer(usage.cache_write) + integer(usage.long_cache_write))
    .bind(integer(usage.output))
    .execute(&mut *db)
    .await?;
    let change = Change {
        tokens,
        usd,
        reserved_tokens: -integer(call.count("tokens")?),
        reserved_usd: -reserved_usd.unwrap_or(0),
        open_calls: -1,
        runs: 0,
    };
    // A call counts toward the day on which it was reserved.
    Periods::from_row(call)?.add(db, change).await
}
