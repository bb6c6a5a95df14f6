//! How many runs finished in each quarter of an hour, and what they cost. Any period of whole quarters can be added up
//! from these, in any time zone.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    ids::{LoopId, RunId},
    money::Usd,
    outcome::Outcome,
    run::Cost,
};

use crate::{
    Conn, Result, Tx,
    db::{
        columns::{FromRow, from_row, get},
        sql::sql,
    },
    loops::Viewer,
};

pub const QUARTER: SignedDuration = SignedDuration::from_mins(15);
const SUMS: &str = "CAST(COALESCE(SUM(usd), 0) AS BIGINT) AS usd,
    CAST(COALESCE(SUM(estimated_usd), 0) AS BIGINT) AS estimated_usd,
    CAST(COALESCE(SUM(unpriced_tokens), 0) AS BIGINT) AS unpriced_tokens, CAST(0 AS BIGINT) AS reserved_usd";
const OF_VIEWER: &str = "project_id = $1 AND private_to IN ('', $2)";

pub(crate) enum Listings {
    OfRun(RunId),
    OfLoop(LoopId),
}

/// The runs that have something in common, such as their quarter or their loop.
pub struct Group<Key> {
    pub key: Key,
    pub runs: u64,
    pub cost: Cost,
}

from_row!(Cost { usd, estimated_usd, reserved_usd, unpriced_tokens });

macro_rules! groups {
    ($($key:ty),*) => {$(
        impl FromRow for Group<$key> {
            fn from_row(row: &sqlx::any::AnyRow) -> Result<Self> {
                Ok(Self { key: get(row, 0)?, runs: get(row, "runs")?, cost: Cost::from_row(row)? })
            }
        }
    )*};
}
groups!(Timestamp, Outcome, LoopId);

/// Adds listings to their quarters, or with a `sign` of -1 takes them away.
pub(crate) async fn add(tx: &mut Tx, listings: Listings, sign: i64) -> Result<()> {
    let (column, id) = match listings {
        Listings::OfRun(run) => ("run_id", run.to_string()),
        Listings::OfLoop(loop_id) => ("loop_id", loop_id.to_string()),
    };
    let text = format!(
        "INSERT INTO run_totals (project_id, starts_at, private_to, outcome, runs, usd, estimated_usd, unpriced_tokens)
         SELECT project_id, finished_at - finished_at % {}, private_to, outcome,
             $2 * COUNT(*), $2 * SUM(usd), $2 * SUM(estimated_usd), $2 * SUM(unpriced_tokens)
         FROM run_listings WHERE {column} = $1 GROUP BY 1, 2, 3, 4
         ON CONFLICT (project_id, starts_at, private_to, outcome) DO UPDATE SET
             runs = run_totals.runs + excluded.runs, usd = run_totals.usd + excluded.usd,
             estimated_usd = run_totals.estimated_usd + excluded.estimated_usd,
             unpriced_tokens = run_totals.unpriced_tokens + excluded.unpriced_tokens",
        QUARTER.as_millis()
    );
    sql!(text, id, sign).run(tx).await
}

pub async fn by_outcome(db: &mut Conn, viewer: Viewer, since: Timestamp) -> Result<Vec<Group<Outcome>>> {
    let text = format!(
        "SELECT outcome, CAST(SUM(runs) AS BIGINT) AS runs, {SUMS} FROM run_totals
         WHERE {OF_VIEWER} AND starts_at >= $3 AND runs > 0 GROUP BY outcome"
    );
    sql!(text, viewer.project, viewer.actor, since).all(db).await
}

/// Adds up the quarters from `start` until `end`.
pub async fn between(db: &mut Conn, viewer: Viewer, start: Timestamp, end: Timestamp) -> Result<Group<Timestamp>> {
    let text = format!(
        "SELECT $3, CAST(COALESCE(SUM(runs), 0) AS BIGINT) AS runs, {SUMS} FROM run_totals
         WHERE {OF_VIEWER} AND starts_at >= $3 AND starts_at < $4"
    );
    sql!(text, viewer.project, viewer.actor, start, end).one(db).await
}

/// Lists the loops that have cost most. It reads the listing of each run since then.
pub async fn by_loop(db: &mut Conn, viewer: Viewer, since: Timestamp, limit: u64) -> Result<Vec<Group<LoopId>>> {
    // Grouping by an expression keeps SQLite from reading every run by the index of loops, instead of only the period's.
    let text = format!(
        "SELECT loop_id, COUNT(*) AS runs, {SUMS} FROM run_listings WHERE {OF_VIEWER} AND finished_at >= $3
         GROUP BY loop_id || '', loop_id HAVING SUM(usd) > $4 ORDER BY usd DESC, loop_id LIMIT $5"
    );
    sql!(text, viewer.project, viewer.actor, since, Usd(0), limit).all(db).await
}
