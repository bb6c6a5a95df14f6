//! Counts over all served loops, for the operator.

use anyhow::Result;
use rondo_core::{access::Caller, budget::Amount, money::Usd};

use crate::{Store, columns::Columns, tenancy::needs_operator};

#[derive(Debug)]
pub struct Statistics {
    pub loops_by_status: Vec<(String, u64)>,
    pub unfinished_runs_by_status: Vec<(String, u64)>,
    pub runs_by_outcome: Vec<(String, u64)>,
    pub spend: Amount,
}

impl Store {
    pub async fn statistics(&self, caller: &Caller) -> Result<Statistics> {
        needs_operator(caller)?;
        let counts = async |query: &'static str| {
            let rows = sqlx::query(query).fetch_all(&self.reader).await?;
            rows.iter().map(|row| Ok((row.parsed("word")?, row.count("count")?))).collect::<Result<Vec<_>>>()
        };
        let spend = sqlx::query(
            "SELECT CAST(COALESCE(SUM(tokens), 0) AS BIGINT) AS tokens, CAST(COALESCE(SUM(usd), 0) AS BIGINT) AS usd
             FROM loops JOIN tallies ON period = 'loop ' || id WHERE project_id <> 0",
        );
        let spend = spend.fetch_one(&self.reader).await?;
        Ok(Statistics {
            loops_by_status: counts(
                "SELECT status AS word, COUNT(*) AS count FROM loops WHERE project_id <> 0 GROUP BY 1",
            )
            .await?,
            unfinished_runs_by_status: counts(
                "SELECT status AS word, COUNT(*) AS count FROM runs
                 WHERE status IN ('queued', 'running') AND project_id <> 0 GROUP BY 1",
            )
            .await?,
            runs_by_outcome: counts(
                "SELECT word, CAST(SUM(count) AS BIGINT) AS count FROM daily_counts WHERE word <> 'merged' GROUP BY 1",
            )
            .await?,
            spend: Amount { tokens: spend.count("tokens")?, usd: Usd(spend.count("usd")?) },
        })
    }
}
