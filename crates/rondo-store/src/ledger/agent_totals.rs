//! Running sums of what each agent and model has done for a loop.

use rondo_core::{
    ids::{LoopId, RunId},
    loops::agent_totals::{AgentShare, AgentTotals},
    money::Usd,
};

use crate::{
    Conn, Result, Tx,
    db::{
        columns::{capped, from_row},
        sql::sql,
    },
};

from_row!(AgentTotals { agent, model, runs, wins, merges, usd, usd_per_merged });

pub async fn list(db: &mut Conn, loop_id: LoopId) -> Result<Vec<AgentTotals>> {
    sql!(
        "SELECT agent, NULLIF(model, '') AS model, runs, wins, merges,
                CASE WHEN unpriced_runs = 0 THEN usd END AS usd,
                CASE WHEN unpriced_runs = 0 THEN usd / NULLIF(merges, 0) END AS usd_per_merged
          FROM agent_totals WHERE loop_id = $1 AND runs > 0 ORDER BY wins DESC, runs DESC, agent, model LIMIT 100",
        loop_id
    )
    .all(db)
    .await
}

/// Gives what a run has added to the sums.
pub async fn shares_of(db: &mut Conn, run: RunId) -> Result<Vec<AgentShare>> {
    Ok(sql!("SELECT agent_shares FROM runs WHERE id = $1", run).optional(db).await?.unwrap_or_default())
}

/// Adds a finished run to the sums, in place of what it had added if it has finished before.
pub async fn count_run(tx: &mut Tx, loop_id: LoopId, run: RunId, shares: Vec<AgentShare>) -> Result<()> {
    let earlier = shares_of(tx, run).await?;
    for (sign, share) in earlier.iter().map(|share| (-1_i64, share)).chain(shares.iter().map(|share| (1, share))) {
        sql!(
            "INSERT INTO agent_totals (loop_id, agent, model, runs, wins, merges, usd, unpriced_runs)
              VALUES ($1, $2, $3, $4, $5, 0, $6, $7) ON CONFLICT (loop_id, agent, model) DO UPDATE SET
                  runs = agent_totals.runs + $4, wins = agent_totals.wins + $5, usd = agent_totals.usd + $6,
                  unpriced_runs = agent_totals.unpriced_runs + $7",
            loop_id,
            share.agent,
            share.model.as_deref().unwrap_or_default(),
            sign,
            sign * i64::from(share.has_won),
            sign * capped(share.usd.unwrap_or(Usd(0)).0),
            sign * i64::from(share.usd.is_none())
        )
        .run(tx)
        .await?;
    }
    sql!("UPDATE runs SET agent_shares = $2 WHERE id = $1", run, shares).run(tx).await
}

pub async fn count_merge(tx: &mut Tx, loop_id: LoopId, agent: &str, model: Option<&str>) -> Result<()> {
    sql!(
        "UPDATE agent_totals SET merges = merges + 1 WHERE loop_id = $1 AND agent = $2 AND model = $3",
        loop_id,
        agent,
        model.unwrap_or_default()
    )
    .run(tx)
    .await
}
