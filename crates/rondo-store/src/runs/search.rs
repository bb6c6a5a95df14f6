//! Finds finished runs among their listings. Every query reads a bounded stretch of one index.

use jiff::Timestamp;
use rondo_core::{
    ids::{LoopId, RunId},
    outcome::Outcome,
    run::listing::Todo,
};

use crate::{
    Conn, Result,
    db::{
        columns::from_row,
        sql::{Sql, containing, sql},
    },
    loops::Viewer,
};

/// One search reads at most this many listings that may not match. The next goes on from there.
const MOST_READ: u64 = 10_000;
/// Only so many of the newest failures are grouped by loop.
const MOST_GROUPED: u64 = 2000;

#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub loop_id: Option<LoopId>,
    pub outcome: Option<Outcome>,
    pub todo: Option<Todo>,
    pub since: Option<Timestamp>,
    /// Words in lower case, all of which a run must have.
    pub words: &'a [String],
}

from_row! {
    /// A run's place in the order of finishing.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Place {
        pub finished_at: Timestamp,
        pub run_id: RunId,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Older,
    Newer,
}

pub struct Found {
    pub places: Vec<Place>,
    /// Where to go on, if there may be more.
    pub next: Option<Place>,
}

from_row! {
    pub struct FailuresOfLoop {
        pub newest: RunId,
        pub count: u64,
    }
}

/// Finds up to `limit` runs beyond a place, the nearest first.
pub async fn find(
    db: &mut Conn,
    viewer: Viewer,
    filter: Filter<'_>,
    from: Option<Place>,
    direction: Direction,
    limit: u16,
) -> Result<Found> {
    let (beyond, within, order) = match direction {
        Direction::Older => ("<", ">=", "ORDER BY finished_at DESC, run_id DESC"),
        Direction::Newer => (">", "<=", "ORDER BY finished_at, run_id"),
    };
    let stretch = |end: Option<Place>| {
        // SQLite seeks by only one lower bound, so the period must begin no earlier than the stretch does.
        let oldest = if direction == Direction::Older { end } else { from };
        let since = filter.since.max(oldest.map(|place| place.finished_at));
        let mut query = Sql::new("SELECT finished_at, run_id FROM run_listings WHERE");
        by_index(&mut query, viewer, Filter { since, ..filter });
        from.into_iter().for_each(|place| compare(&mut query, beyond, place));
        end.into_iter().for_each(|place| compare(&mut query, within, place));
        query
    };
    let mut end = None;
    if !filter.words.is_empty() || (filter.loop_id.is_some() && (filter.outcome.is_some() || filter.todo.is_some())) {
        let mut last = stretch(None);
        last.push(&format!("{order} LIMIT 1 OFFSET {MOST_READ}"));
        end = last.optional::<Place>(db).await?;
    }
    let mut query = stretch(end);
    by_row(&mut query, viewer, filter);
    query.push(&format!("{order} LIMIT {}", u64::from(limit) + 1));

    let mut places: Vec<Place> = query.all(db).await?;
    let has_more = places.len() > limit.into();
    places.truncate(limit.into());
    Ok(Found { next: if has_more { places.last().copied() } else { end }, places })
}

/// Groups the failures that nobody has dealt with by their loops, beginning with the latest.
pub async fn failures_by_loop(
    db: &mut Conn,
    viewer: Viewer,
    since: Timestamp,
    limit: u16,
) -> Result<Vec<FailuresOfLoop>> {
    sql!(
        "SELECT MAX(run_id) AS newest, COUNT(*) AS count FROM (
             SELECT run_id, loop_id FROM run_listings
             WHERE project_id = $1 AND todo = 'failure' AND finished_at >= $3 AND private_to IN ('', $2)
             ORDER BY finished_at DESC LIMIT $4
         ) AS failures GROUP BY loop_id ORDER BY newest DESC LIMIT $5",
        viewer.project,
        viewer.actor,
        since,
        MOST_GROUPED,
        u64::from(limit)
    )
    .all(db)
    .await
}

/// Adds the conditions that one index answers.
fn by_index(query: &mut Sql, viewer: Viewer, filter: Filter<'_>) {
    let condition = match (filter.loop_id, filter.todo, filter.outcome) {
        (Some(loop_id), _, _) => format!("loop_id = {}", query.parameter(&loop_id)),
        (None, Some(todo), _) => format!("project_id = {} AND todo = '{todo}'", query.parameter(&viewer.project)),
        (None, None, Some(outcome)) => {
            format!("project_id = {} AND outcome = '{outcome}'", query.parameter(&viewer.project))
        }
        (None, None, None) => format!("project_id = {}", query.parameter(&viewer.project)),
    };
    let since = query.parameter(&filter.since.unwrap_or(Timestamp::UNIX_EPOCH));
    query.push(&format!("{condition} AND finished_at >= {since}"));
}

/// Adds the conditions for which a row must be read. Joining an empty text keeps the planner from another index.
fn by_row(query: &mut Sql, viewer: Viewer, filter: Filter<'_>) {
    let mut conditions = vec![format!("AND private_to IN ('', {})", query.parameter(&viewer.actor))];
    conditions.extend(filter.todo.map(|todo| format!("AND todo || '' = '{todo}'")));
    conditions.extend(filter.outcome.map(|outcome| format!("AND outcome || '' = '{outcome}'")));
    for word in filter.words {
        conditions.push(format!(r"AND search_text LIKE {} ESCAPE '\'", query.parameter(&containing(Some(word)))));
    }
    query.push(&conditions.join(" "));
}

fn compare(query: &mut Sql, operator: &str, place: Place) {
    let values = [query.parameter(&place.finished_at), query.parameter(&place.run_id)].join(", ");
    query.push(&format!("AND (finished_at, run_id) {operator} ({values})"));
}
