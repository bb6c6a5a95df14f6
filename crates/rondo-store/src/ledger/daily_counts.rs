//! How many of a project's runs had each outcome on a day in UTC, and how many of its pull requests were merged.

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rondo_core::{
    ids::{Home, ProjectId},
    outcome::Outcome,
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row! {
    pub struct DailyCount {
        pub day: Date,
        /// An outcome, or `merged`.
        pub word: String,
        pub count: u64,
    }
}

pub async fn add_runs(tx: &mut Tx, home: Home, outcome: Outcome, runs: i64, at: Timestamp) -> Result<()> {
    add(tx, home, &outcome.to_string(), runs, at).await
}

pub async fn add_merge(tx: &mut Tx, home: Home, at: Timestamp) -> Result<()> {
    add(tx, home, "merged", 1, at).await
}

pub async fn since(db: &mut Conn, project: ProjectId, first: Date) -> Result<Vec<DailyCount>> {
    sql!("SELECT * FROM daily_counts WHERE project_id = $1 AND day >= $2 AND count > 0", project, first).all(db).await
}

/// Counts the finished runs of all projects.
pub async fn runs_by_outcome(db: &mut Conn) -> Result<Vec<(Outcome, u64)>> {
    sql!("SELECT word, CAST(SUM(count) AS BIGINT) FROM daily_counts WHERE word <> 'merged' GROUP BY word").all(db).await
}

async fn add(tx: &mut Tx, home: Home, word: &str, change: i64, at: Timestamp) -> Result<()> {
    sql!(
        "INSERT INTO daily_counts (project_id, day, word, count) VALUES ($1, $2, $3, $4)
          ON CONFLICT (project_id, day, word) DO UPDATE SET count = daily_counts.count + $4",
        home,
        TimeZone::UTC.to_datetime(at).date(),
        word,
        change
    )
    .run(tx)
    .await
}
