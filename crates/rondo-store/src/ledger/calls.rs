//! Model calls. A call is `open` while it holds a reservation, and then `settled`, or `estimated` if no provider said what
//! it cost. The tallies change together with the calls, so that the two always agree.
//!
//! These writes take no lock of a scope. Each locks only its call's row and its tallies, and a reservation also its run's.

use std::collections::HashMap;

use jiff::Timestamp;
use rondo_core::{
    budget::{CandidateUse, ProjectLimits, charge::Charge},
    ids::{CallId, LoopId, RunId},
    models::usage::Amount,
    money::Usd,
    run::Cost,
    run::{Payer, Spend},
};

use super::tallies::{self, Change, Periods, Tallies};
use crate::{
    Conn, Result, Store, Tx,
    db::{
        columns::{capped, from_row},
        sql::{Sql, sql},
    },
    loops::Viewer,
};

const COST: &str = "CAST(COALESCE(SUM(CASE WHEN state <> 'open' THEN usd END), 0) AS BIGINT) AS usd,
    CAST(COALESCE(SUM(estimated_usd), 0) AS BIGINT) AS estimated_usd,
    CAST(COALESCE(SUM(CASE WHEN state = 'open' THEN usd END), 0) AS BIGINT) AS reserved_usd,
    CAST(COALESCE(SUM(CASE WHEN state <> 'open' AND usd IS NULL THEN tokens END), 0) AS BIGINT) AS unpriced_tokens";

pub struct NewCall<'a> {
    pub id: CallId,
    pub run: RunId,
    pub loop_id: LoopId,
    pub payer: Payer,
    pub periods: &'a Periods,
    pub model: &'a str,
    pub reserved: Amount,
    /// A model with no price reserves no dollars, and its cost stays unknown.
    pub is_priced: bool,
    /// What the call is booked as if its process dies.
    pub if_lost: Amount,
}

from_row! {
    #[derive(Clone)]
    pub struct OpenCall {
        pub id: CallId,
        periods: Periods,
        tokens: u64,
        usd: Option<Usd>,
        tokens_if_lost: Option<u64>,
        usd_if_lost: Option<Usd>,
    }
}

from_row! {
    /// What can change while a run goes on, and decides whether it may make another call.
    pub struct CallConditions {
        pub is_halted: bool,
        pub loop_revision: u64,

        pub project_limits: Option<ProjectLimits>,
    }
}

from_row! {
    struct Sums {
        stage: u64,
        candidate: Option<u64>,
        is_reviewer: bool,
        calls: u64,
        unpriced: bool,
        estimated: bool,
        usd: Usd,
        estimated_usd: Usd,
        tokens: u64,
        input_tokens: u64,
        cache_read_tokens: u64,
        cache_write_tokens: u64,
        output_tokens: u64,
    }
}

from_row! {
    struct CandidateSums {
        candidate: u64,
        is_open: bool,
        calls: u64,
        tokens: u64,
        usd: Usd,
    }
}

impl NewCall<'_> {
    /// Gives the call as it is once it has been opened.
    pub fn opened(&self) -> OpenCall {
        OpenCall {
            id: self.id,
            periods: self.periods.clone(),
            tokens: self.reserved.tokens,
            usd: self.is_priced.then_some(self.reserved.usd),
            tokens_if_lost: Some(self.if_lost.tokens),
            usd_if_lost: Some(self.if_lost.usd),
        }
    }
}

impl OpenCall {
    /// Gives the change to the tallies that takes the call's reservation out of them.
    fn release(&self) -> Change {
        Change {
            reserved_tokens: -capped(self.tokens),
            reserved_usd: -capped(self.usd.unwrap_or_default().0),
            open_calls: -1,
            ..Change::default()
        }
    }

    /// Gives the call's last estimate, or its whole reservation if it has stored none.
    pub fn if_lost(&self) -> Amount {
        Amount {
            tokens: self.tokens_if_lost.unwrap_or(self.tokens),
            usd: self.usd_if_lost.or(self.usd).unwrap_or_default(),
        }
    }
}

pub async fn conditions(db: &mut Conn, run: RunId) -> Result<CallConditions> {
    sql!(
        "SELECT CASE WHEN halt IS NULL THEN 0 ELSE 1 END AS is_halted, loops.revision AS loop_revision,
                 projects.limits AS project_limits
          FROM runs JOIN loops ON loops.id = loop_id LEFT JOIN projects ON projects.id = runs.project_id
          WHERE runs.id = $1",
        run
    )
    .one(db)
    .await
}

/// Opens a call whether or not it fits a cap, and gives the tallies as it found them. It gives `None`, and writes nothing,
/// if the run has been told to end or is no longer this worker's.
pub async fn open(store: &Store, call: &NewCall<'_>, now: Timestamp) -> Result<Option<Tallies>> {
    let NewCall { reserved, if_lost, .. } = call;
    let epoch = store.assignment().map(|assignment| assignment.epoch);
    let fence = if epoch.is_some() { "AND epoch = $14 AND worker IS NOT NULL" } else { "" };
    // With the run's row locked, a stop either sees this call or is seen by it.
    let lock = if store.is_shared() { "FOR NO KEY UPDATE" } else { "" };
    let insert = sql!(
        format!(
            "INSERT INTO model_calls
                 (id, run_id, loop_id, periods, model, state, tokens, usd, created_at, tokens_if_lost, usd_if_lost,
                  stage, candidate, is_reviewer)
             SELECT $1, $2, $3, $4, $5, 'open', $6, $7, $8, $9, $10, $11, $12, $13
             FROM runs WHERE id = $2 AND halt IS NULL {fence} {lock}"
        ),
        call.id,
        call.run,
        call.loop_id,
        call.periods,
        call.model,
        reserved.tokens,
        call.is_priced.then_some(reserved.usd),
        now,
        if_lost.tokens,
        if_lost.usd,
        call.payer.stage,
        call.payer.candidate,
        call.payer.is_reviewer
    );
    let change = Change {
        reserved_tokens: capped(reserved.tokens),
        reserved_usd: capped(reserved.usd.0),
        open_calls: 1,
        ..Change::default()
    };
    let mut tx = store.write_joined().await?;
    let found = tallies::add_with(&mut tx, epoch.iter().fold(insert, Sql::bind), call.periods, change).await?;
    tx.commit().await.map(|()| found)
}

/// Deletes an open call whose request will not be sent.
pub async fn withdraw(store: &Store, call: &OpenCall) -> Result<()> {
    let delete = sql!("DELETE FROM model_calls WHERE id = $1 AND state = 'open'", call.id);
    let mut tx = store.write_joined().await?;
    tallies::add_with(&mut tx, delete, &call.periods, call.release()).await?;
    tx.commit().await
}

/// Does what [`close`] does, outside any other transaction.
pub async fn settle(store: &Store, call: &OpenCall, charge: Charge) -> Result<()> {
    let mut tx = store.write_joined().await?;
    close(&mut tx, call, charge).await?;
    tx.commit().await
}

pub async fn set_if_lost(store: &Store, id: CallId, if_lost: Amount) -> Result<()> {
    sql!("UPDATE model_calls SET tokens_if_lost = $2, usd_if_lost = $3 WHERE id = $1", id, if_lost.tokens, if_lost.usd)
        .run_alone(store)
        .await
}

/// Replaces a call's reservation with its charge, unless that has been done. It counts toward the day on which it was
/// reserved.
pub async fn close(tx: &mut Tx, call: &OpenCall, Charge { usage, amount, estimated_usd }: Charge) -> Result<()> {
    let update = sql!(
        "UPDATE model_calls SET state = $2, tokens = $3, usd = $4, estimated_usd = $5,
              input_tokens = $6, cache_read_tokens = $7, cache_write_tokens = $8, output_tokens = $9
          WHERE id = $1 AND state = 'open'",
        call.id,
        if estimated_usd.is_some() { "estimated" } else { "settled" },
        amount.tokens,
        call.usd.map(|_| amount.usd),
        estimated_usd.unwrap_or_default(),
        usage.input,
        usage.cache_read,
        usage.cache_write.saturating_add(usage.long_cache_write),
        usage.output
    );
    let estimated_usd = capped(estimated_usd.unwrap_or_default().0);
    let change = Change { tokens: capped(amount.tokens), usd: capped(amount.usd.0), estimated_usd, ..call.release() };
    tallies::add_with(tx, update, &call.periods, change).await.map(drop)
}

/// Lists a run's open calls and locks them, so that closing them cannot deadlock with one that is being settled.
pub async fn open_of_run(tx: &mut Tx, run: RunId) -> Result<Vec<OpenCall>> {
    let lock = if tx.is_shared { "FOR UPDATE" } else { "" };
    sql!(format!("SELECT * FROM model_calls WHERE run_id = $1 AND state = 'open' ORDER BY id {lock}"), run)
        .all(tx)
        .await
}

pub async fn runs_with_open_calls(db: &mut Conn, loop_id: LoopId) -> Result<Vec<RunId>> {
    sql!("SELECT DISTINCT run_id FROM model_calls WHERE state = 'open' AND loop_id = $1", loop_id).all(db).await
}

pub async fn count_since(db: &mut Conn, loop_id: LoopId, since: Timestamp) -> Result<u64> {
    sql!("SELECT COUNT(*) FROM model_calls WHERE loop_id = $1 AND created_at > $2", loop_id, since).one(db).await
}

/// Whether a loop has ever used a model with no price.
pub async fn has_unpriced(db: &mut Conn, loop_id: LoopId) -> Result<bool> {
    sql!("SELECT 1 FROM model_calls WHERE loop_id = $1 AND usd IS NULL AND tokens > 0 LIMIT 1", loop_id)
        .exists(db)
        .await
}

/// Adds up what a run's ended calls have cost.
pub async fn spend(db: &mut Conn, run: RunId) -> Result<Spend> {
    Ok(Payer::total(&spend_by_payer(db, run).await?, |_| true))
}

/// Adds up the calls of a run in the parts that a total keeps apart.
pub async fn cost(db: &mut Conn, run: RunId) -> Result<Cost> {
    sql!(format!("SELECT {COST} FROM model_calls WHERE run_id = $1"), run).one(db).await
}

/// Adds up the same for all of a project's runs that have not finished.
pub async fn cost_of_unfinished(db: &mut Conn, viewer: Viewer) -> Result<Cost> {
    // Adding 0 keeps the planner on the index of unfinished runs, which are few.
    let text = format!(
        "SELECT {COST} FROM model_calls WHERE run_id IN (
             SELECT runs.id FROM runs JOIN loops ON loops.id = runs.loop_id
             WHERE runs.status IN ('queued', 'running', 'waiting') AND runs.project_id + 0 = $1 AND COALESCE(private_to, $2) = $2)"
    );
    sql!(text, viewer.project, viewer.actor).one(db).await
}

/// Adds up a run's ended calls for each stage, candidate and reviewer.
pub async fn spend_by_payer(db: &mut Conn, run: RunId) -> Result<Vec<(Payer, Spend)>> {
    let query = sql!(
        "SELECT stage, candidate, is_reviewer, CAST(COALESCE(SUM(calls), 0) AS BIGINT) AS calls,
                COUNT(CASE WHEN usd IS NULL AND tokens > 0 THEN 1 END) AS unpriced,
                CAST(COALESCE(SUM(CASE WHEN state = 'estimated' THEN calls END), 0) AS BIGINT) AS estimated,
                CAST(COALESCE(SUM(usd), 0) AS BIGINT) AS usd,
                CAST(COALESCE(SUM(estimated_usd), 0) AS BIGINT) AS estimated_usd,
                CAST(COALESCE(SUM(tokens), 0) AS BIGINT) AS tokens,
                CAST(COALESCE(SUM(input_tokens), 0) AS BIGINT) AS input_tokens,
                CAST(COALESCE(SUM(cache_read_tokens), 0) AS BIGINT) AS cache_read_tokens,
                CAST(COALESCE(SUM(cache_write_tokens), 0) AS BIGINT) AS cache_write_tokens,
                CAST(COALESCE(SUM(output_tokens), 0) AS BIGINT) AS output_tokens
         FROM model_calls WHERE run_id = $1 AND state <> 'open' GROUP BY stage, candidate, is_reviewer",
        run
    );
    let spend = |sums: &Sums| Spend {
        usd: (!sums.unpriced).then_some(sums.usd),
        estimated_usd: sums.estimated_usd,
        tokens: sums.tokens,
        input_tokens: sums.input_tokens,
        cache_read_tokens: sums.cache_read_tokens,
        cache_write_tokens: sums.cache_write_tokens,
        output_tokens: sums.output_tokens,
        calls: sums.calls,
        estimated: sums.estimated,
    };
    let payer = |&Sums { stage, candidate, is_reviewer, .. }: &Sums| Payer { stage, candidate, is_reviewer };
    Ok(query.all(db).await?.iter().map(|sums| (payer(sums), spend(sums))).collect())
}

/// Gives what each of a run's candidates has used and reserved, if it has made a call.
pub async fn use_by_candidate(db: &mut Conn, run: RunId) -> Result<HashMap<u64, CandidateUse>> {
    let query = sql!(
        "SELECT candidate, CASE WHEN state = 'open' THEN 1 ELSE 0 END AS is_open, COUNT(*) AS calls,
                CAST(SUM(tokens) AS BIGINT) AS tokens, CAST(COALESCE(SUM(usd), 0) AS BIGINT) AS usd
         FROM model_calls WHERE run_id = $1 AND candidate IS NOT NULL GROUP BY 1, 2",
        run
    );
    let mut uses = HashMap::<u64, CandidateUse>::new();
    for CandidateSums { candidate, is_open, calls, tokens, usd } in query.all(db).await? {
        let own = uses.entry(candidate).or_default();
        if is_open {
            own.reserved = Amount { tokens, usd };
            own.open_calls = calls;
        } else {
            own.used = Amount { tokens, usd };
        }
    }
    Ok(uses)
}

/// Lists the next finished runs that have calls from before `time` which have not been folded.
pub async fn runs_to_fold(db: &mut Conn, time: Timestamp) -> Result<Vec<RunId>> {
    sql!(
        "SELECT DISTINCT run_id FROM (
              SELECT run_id FROM model_calls WHERE is_folded = 0 AND created_at < $1 AND state <> 'open'
              AND EXISTS (SELECT 1 FROM runs WHERE runs.id = run_id AND finished_at < $1) ORDER BY created_at LIMIT 1000
          ) AS old",
        time
    )
    .all(db)
    .await
}

/// Replaces a run's ended calls with one row for each payer and state, with and without a price. What it has spent stays the
/// same.
pub async fn fold(tx: &mut Tx, run: RunId) -> Result<()> {
    #[rustfmt::skip]
    const SUMMED: [&str; 8] = [
        "calls", "tokens", "usd", "estimated_usd", "input_tokens", "cache_read_tokens", "cache_write_tokens",
        "output_tokens",
    ];
    const ENDED: &str = "run_id = $1 AND state <> 'open'";
    let columns = SUMMED.join(", ");
    let sums = SUMMED.map(|column| format!("CAST(SUM(same.{column}) AS BIGINT)")).join(", ");
    let latest = format!(
        "SELECT MAX(id) FROM model_calls WHERE {ENDED} GROUP BY stage, candidate, is_reviewer, state, usd IS NULL"
    );
    let update = format!(
        "UPDATE model_calls SET is_folded = 1, ({columns}) = (
             SELECT {sums} FROM model_calls AS same
             WHERE same.run_id = $1 AND same.state = model_calls.state AND (same.usd IS NULL) = (model_calls.usd IS NULL)
               AND same.stage = model_calls.stage AND same.is_reviewer = model_calls.is_reviewer
               AND COALESCE(same.candidate, 0) = COALESCE(model_calls.candidate, 0))
         WHERE id IN ({latest})"
    );
    sql!(update, run).run(tx).await?;
    sql!(format!("DELETE FROM model_calls WHERE {ENDED} AND id NOT IN ({latest})"), run).run(tx).await
}
