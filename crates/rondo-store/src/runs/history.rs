//! Lists and counts of runs, for people and for the limits that look back.

use jiff::Timestamp;
use rondo_core::{
    definition::Definition,
    ids::{Home, LoopId, RunId},
    outcome::Outcome,
    page::{Listing, Page},
    run::{Base, RunStatus, progress::Progress},
};

use crate::{
    Conn, Result,
    db::{columns::from_row, sql::sql},
    loops::Viewer,
};

/// Which runs a list has: those with one of the statuses, and those with one of the outcomes.
#[derive(Clone, Copy)]
pub struct RunFilter<'a> {
    pub loop_id: Option<LoopId>,
    pub statuses: &'a [RunStatus],
    pub outcomes: &'a [Outcome],
}

from_row! {
    pub struct RunSummary {
        pub id: RunId,
        pub status: RunStatus,
        pub outcome: Option<Outcome>,
    }
}

from_row! {
    /// The run whose write an event reports.
    pub struct Maker {
        pub loop_id: LoopId,
        /// The issue that the run goes back to, or else the run itself.
        pub origin_issue: String,
        /// The number of runs before it in its chain.
        pub depth: u64,
    }
}

impl RunFilter<'static> {
    /// Selects the runs of one loop or of all, with one status or any.
    pub fn new(loop_id: Option<LoopId>, status: Option<RunStatus>) -> Self {
        let statuses: &[RunStatus] = match status {
            Some(RunStatus::Queued) => &[RunStatus::Queued],
            Some(RunStatus::Running) => &[RunStatus::Running],
            Some(RunStatus::Waiting) => &[RunStatus::Waiting],
            Some(RunStatus::Finished) => &[RunStatus::Finished],
            None => &RunStatus::ALL,
        };
        Self { loop_id, statuses, outcomes: &[] }
    }
}

/// The viewer is only asked about when the filter names no loop.
pub async fn list(db: &mut Conn, viewer: Viewer, filter: RunFilter<'_>, page: &Page) -> Result<Listing<RunId>> {
    let statuses = quoted(filter.statuses);
    let (condition, project) = match filter {
        // Unfinished runs are few, so their index is the one to use. Adding 0 rules out the index by project.
        RunFilter { statuses: [RunStatus::Queued | RunStatus::Running | RunStatus::Waiting], outcomes: [], .. } => {
            (format!("runs.status = {statuses}"), "runs.project_id + 0")
        }
        _ => (
            format!("(runs.status || '' IN ({statuses}) OR outcome IN ({}))", quoted(filter.outcomes)),
            "runs.project_id",
        ),
    };
    let query = match filter.loop_id {
        Some(loop_id) => sql!(format!("SELECT id FROM runs WHERE {condition} AND loop_id = $1"), loop_id),
        None => sql!(
            format!(
                "SELECT runs.id FROM runs JOIN loops ON loops.id = runs.loop_id
                 WHERE {condition} AND {project} = $1 AND COALESCE(private_to, $2) = $2"
            ),
            viewer.project,
            viewer.actor
        ),
    };
    query.page(db, "runs.id", page).await
}

/// Lists a loop's latest runs that have left the queue, newest first.
pub async fn latest(db: &mut Conn, loop_id: LoopId, limit: u64) -> Result<Vec<RunSummary>> {
    sql!(
        "SELECT id, status, outcome FROM runs WHERE loop_id = $1 AND status <> 'queued' ORDER BY id DESC LIMIT $2",
        loop_id,
        limit
    )
    .all(db)
    .await
}

/// Lists how a loop's latest finished runs ended, newest first.
pub async fn latest_results(db: &mut Conn, loop_id: LoopId, limit: u64) -> Result<Vec<(Outcome, Progress)>> {
    sql!(
        "SELECT outcome, progress FROM runs WHERE status = 'finished' AND loop_id = $1 ORDER BY id DESC LIMIT $2",
        loop_id,
        limit
    )
    .all(db)
    .await
}

pub async fn running_in_org(db: &mut Conn, org: &str) -> Result<Vec<Progress>> {
    sql!(
        "SELECT progress FROM runs WHERE status = 'running' AND project_id IN (SELECT id FROM projects WHERE org = $1)",
        org
    )
    .all(db)
    .await
}

/// Lists the base and the definition of every run that has begun and not finished.
pub async fn bases_under_way(db: &mut Conn) -> Result<Vec<(Option<Base>, Definition)>> {
    sql!(
        "SELECT base, definition FROM runs WHERE status IN ('running', 'waiting')
          UNION ALL SELECT base, definition FROM runs WHERE backoff IS NOT NULL"
    )
    .all_readable(db)
    .await
}

pub async fn oldest_unfinished_start(db: &mut Conn) -> Result<Option<Timestamp>> {
    sql!("SELECT MIN(started_at) FROM runs WHERE status IN ('queued', 'running')").one(db).await
}

pub async fn maker(db: &mut Conn, home: Home, run: RunId) -> Result<Option<Maker>> {
    sql!(
        "SELECT loop_id, COALESCE(origin_issue, 'run ' || id) AS origin_issue, depth FROM runs
          WHERE id = $1 AND project_id = $2",
        run,
        home
    )
    .optional(db)
    .await
}

pub async fn count_for_issue(db: &mut Conn, loop_id: LoopId, origin_issue: &str, since: Timestamp) -> Result<u64> {
    sql!(
        "SELECT COUNT(*) FROM runs WHERE loop_id = $1 AND origin_issue = $2 AND created_at > $3",
        loop_id,
        origin_issue,
        since
    )
    .one(db)
    .await
}

pub async fn count_in_pool(db: &mut Conn, home: Home, pool: &str, since: Timestamp) -> Result<u64> {
    sql!("SELECT COUNT(*) FROM runs WHERE project_id = $1 AND pool = $2 AND created_at > $3", home, pool, since)
        .one(db)
        .await
}

/// Counts a loop's runs that were unfinished at any time after `since`.
pub async fn count_live_since(db: &mut Conn, loop_id: LoopId, since: Timestamp) -> Result<u64> {
    sql!("SELECT COUNT(*) FROM runs WHERE loop_id = $1 AND (finished_at IS NULL OR finished_at > $2)", loop_id, since)
        .one(db)
        .await
}

/// Whether a loop has more than `count` runs or fires.
pub async fn has_more_than(db: &mut Conn, loop_id: LoopId, count: u64) -> Result<bool> {
    sql!(
        "SELECT 1 WHERE EXISTS (SELECT 1 FROM runs WHERE loop_id = $1 LIMIT 1 OFFSET $2)
          OR EXISTS (SELECT 1 FROM fires WHERE loop_id = $1 LIMIT 1 OFFSET $2)",
        loop_id,
        count
    )
    .exists(db)
    .await
}

/// Writes the words of an enum as a list in SQL, where a list may not be empty.
fn quoted(words: &[impl std::fmt::Display]) -> String {
    format!("'{}'", words.iter().map(ToString::to_string).collect::<Vec<_>>().join("', '"))
}

/// Gives the ids of a loop's latest runs, beginning with the newest.
pub async fn latest_ids(db: &mut Conn, loop_id: LoopId, count: u64) -> Result<Vec<RunId>> {
    sql!("SELECT id FROM runs WHERE loop_id = $1 ORDER BY id DESC LIMIT $2", loop_id, count).all(db).await
}
