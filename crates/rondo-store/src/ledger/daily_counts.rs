//! How many of a project's runs had each outcome on a day in UTC, and how many of its pull requests were merged.
//!
//! For a personal loop, the word is followed by a space and the owner's id.

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rondo_core::{loops::Loop, outcome::Outcome};

use crate::{Conn, Result, Tx, db::sql::sql, loops::Viewer};

pub async fn add_runs(tx: &mut Tx, loop_: &Loop, outcome: Outcome, runs: i64, at: Timestamp) -> Result<()> {
    add(tx, loop_, &outcome.to_string(), runs, at).await
}

pub async fn add_merge(tx: &mut Tx, loop_: &Loop, at: Timestamp) -> Result<()> {
    add(tx, loop_, "merged", 1, at).await
}

/// Counts the merges of the shared loops and of the viewer's personal ones, from a day on.
pub async fn merges_since(db: &mut Conn, viewer: Viewer, first: Date) -> Result<u64> {
    sql!(
        "SELECT CAST(COALESCE(SUM(count), 0) AS BIGINT) FROM daily_counts
         WHERE project_id = $1 AND day >= $2 AND word IN ('merged', $3)",
        viewer.project,
        first,
        format!("merged {}", viewer.actor)
    )
    .one(db)
    .await
}

/// Counts the finished runs of all projects.
pub async fn runs_by_outcome(db: &mut Conn) -> Result<Vec<(Outcome, u64)>> {
    // An owner's id and the space before it are 37 characters.
    sql!(
        "SELECT outcome, CAST(SUM(count) AS BIGINT) FROM (
              SELECT CASE WHEN word LIKE '% %' THEN SUBSTR(word, 1, LENGTH(word) - 37) ELSE word END AS outcome, count
              FROM daily_counts
          ) AS counted WHERE outcome <> 'merged' GROUP BY outcome"
    )
    .all(db)
    .await
}

async fn add(tx: &mut Tx, loop_: &Loop, word: &str, change: i64, at: Timestamp) -> Result<()> {
    sql!(
        "INSERT INTO daily_counts (project_id, day, word, count) VALUES ($1, $2, $3, $4)
          ON CONFLICT (project_id, day, word) DO UPDATE SET count = daily_counts.count + $4",
        loop_.home,
        TimeZone::UTC.to_datetime(at).date(),
        loop_.state.ownership.private_to().map_or(word.to_owned(), |owner| format!("{word} {owner}")),
        change
    )
    .run(tx)
    .await
}
