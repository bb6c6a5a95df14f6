//! What a loop has used in a run, in a day and in all.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    budget::{Account, Amount, Cap},
    definition::Definition,
    ids::{LoopId, RunId},
    money::Usd,
};
use sqlx::AnyConnection;

use crate::columns::Columns;

/// The three tallies that a run counts toward, in the order of a definition's caps.
pub(crate) struct Periods {
    loop_id: LoopId,
    names: [String; 3],
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) runs: u64,
    used: Amount,
    open_calls: u64,
}

#[derive(Default)]
pub(crate) struct Change {
    pub(crate) runs: i64,
    pub(crate) tokens: i64,
    pub(crate) usd: i64,
    pub(crate) open_calls: i64,
}

/// The date in the loop's zone.
pub(crate) fn day(definition: &Definition, now: Timestamp) -> String {
    now.to_zoned_datetime(definition.zone()).date().to_string()
}

pub(crate) async fn total_runs(db: &mut AnyConnection, of: LoopId) -> Result<u64> {
    let query = sqlx::query("SELECT runs FROM tallies WHERE loop_id = $1 AND period = 'total'").bind(of.to_string());
    query.fetch_optional(db).await?.map_or(Ok(0), |row| row.count("runs"))
}

impl Periods {
    pub(crate) fn new(loop_id: LoopId, run: RunId, day: String) -> Self {
        Self { loop_id, names: [run.to_string(), day, "total".to_owned()] }
    }

    pub(crate) async fn read(&self, db: &mut AnyConnection) -> Result<[Tally; 3]> {
        let [run, day, total] = &self.names;
        let rows = sqlx::query("SELECT * FROM tallies WHERE loop_id = $1 AND period IN ($2, $3, $4)")
            .bind(self.loop_id.to_string())
            .bind(run)
            .bind(day)
            .bind(total)
            .fetch_all(db)
            .await?;
        let mut tallies = [Tally::default(); 3];
        for row in rows {
            let period: String = row.parsed("period")?;
            if let Some(index) = self.names.iter().position(|name| *name == period) {
                let used = Amount { tokens: row.count("tokens")?, usd: Usd(row.count("usd")?) };
                tallies[index] = Tally { runs: row.count("runs")?, used, open_calls: row.count("open_calls")? };
            }
        }
        Ok(tallies)
    }

    pub(crate) async fn add(&self, db: &mut AnyConnection, change: Change) -> Result<()> {
        let [run, day, total] = &self.names;
        sqlx::query(
            "INSERT INTO tallies (loop_id, period, runs, tokens, usd, open_calls)
             VALUES ($1, $2, $5, $6, $7, $8), ($1, $3, $5, $6, $7, $8), ($1, $4, $5, $6, $7, $8)
             ON CONFLICT (loop_id, period) DO UPDATE SET
                runs = tallies.runs + $5, tokens = tallies.tokens + $6, usd = tallies.usd + $7,
                open_calls = tallies.open_calls + $8",
        )
        .bind(self.loop_id.to_string())
        .bind(run)
        .bind(day)
        .bind(total)
        .bind(change.runs)
        .bind(change.tokens)
        .bind(change.usd)
        .bind(change.open_calls)
        .execute(db)
        .await?;
        Ok(())
    }
}

impl Tally {
    pub(crate) fn against(self, cap: Cap) -> Account {
        Account { cap, used: self.used, open_calls: self.open_calls }
    }
}
