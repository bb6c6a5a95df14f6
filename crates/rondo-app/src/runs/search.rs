//! Lists runs across all loops, as people look for them. Unfinished runs come first, and then the latest to finish.

use jiff::Timestamp;
use rondo_core::{
    identity::access::{Action, Caller, KeyScope},
    ids::{LoopId, RunId},
    outcome::Outcome,
    page::Page,
    run::{
        Cost, RunStatus,
        listing::{Todo, search_text},
    },
};
use rondo_store as store;
pub use rondo_store::runs::search::Direction;
use rondo_store::runs::{
    StoredRun,
    history::{self, RunFilter},
    search::{self, FailuresOfLoop, Filter, Place},
};

use super::{load, queue};
use crate::{App, Result, loops};

/// Only so many unfinished runs of each status are searched.
const MOST_UNFINISHED: u16 = 200;
const MOST_WORDS: usize = 8;
const ALL_TODOS: [Todo; 4] = [Todo::Question, Todo::Failure, Todo::Result, Todo::PullRequest];
/// Those that need a person come first, and a long queue last.
const UNFINISHED: [RunStatus; 3] = [RunStatus::Waiting, RunStatus::Running, RunStatus::Queued];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Show {
    #[default]
    All,
    /// The runs that wait for approval, and those that have left something to do.
    ToReview,
    Todo(Todo),
    Unfinished(RunStatus),
    Ended(Outcome),
}

#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    pub show: Show,
    pub loop_id: Option<LoopId>,
    /// Leaves out the runs that finished before. A question is listed however old it is.
    pub since: Option<Timestamp>,
    /// Words that a run must all have, in any letter case.
    pub text: &'a str,
}

/// A run with what a list shows of it.
pub struct ListedRun {
    pub run: StoredRun,
    pub cost: Cost,
    pub todo: Option<Todo>,
    /// What a queued run waits for, in words.
    pub wait: Option<String>,
}

pub struct Found {
    pub ids: Vec<RunId>,
    /// The run after which to go on, if there may be more. A search may stop there before it has found any.
    pub next: Option<RunId>,
}

/// Finds the runs on one side of `from`, the nearest first, or else the first of all.
pub async fn find(
    app: &App,
    caller: &Caller,
    query: Query<'_>,
    from: Option<RunId>,
    direction: Direction,
    limit: u16,
) -> Result<Found> {
    caller.needs(KeyScope::Read)?;
    if let Some(loop_id) = query.loop_id {
        loops::find_for(app, caller, loop_id, Action::ReadRuns).await?;
    }
    let words: Vec<String> = query.text.split_whitespace().take(MOST_WORDS).map(str::to_lowercase).collect();
    let from = match from {
        Some(id) => store::runs::find(&mut app.read(), id).await?,
        None => None,
    };
    let place = from.as_ref().and_then(|run| Some(Place { finished_at: run.finished_at?, run_id: run.id }));
    let mut unfinished = match (direction, place) {
        (Direction::Older, Some(_)) => Vec::new(),
        _ => unfinished(app, caller, query, &words).await?,
    };
    if direction == Direction::Newer {
        unfinished.reverse();
    }
    let position = from.and_then(|run| unfinished.iter().position(|id| *id == run.id));
    unfinished.drain(..position.map_or(0, |position| position + 1));

    let finished = match (direction, place) {
        (Direction::Newer, None) => Found { ids: Vec::new(), next: None },
        _ => finished(app, caller, query, &words, place, direction, limit).await?,
    };
    let mut ids = match direction {
        Direction::Older => [unfinished, finished.ids].concat(),
        Direction::Newer if finished.next.is_some() => finished.ids,
        Direction::Newer => [finished.ids, unfinished].concat(),
    };
    let has_more = ids.len() > limit.into();
    ids.truncate(limit.into());
    Ok(Found { next: if has_more { ids.last().copied() } else { finished.next }, ids })
}

/// Loads a run that the caller has found.
pub async fn listed(app: &App, id: RunId) -> Result<ListedRun> {
    let db = &mut app.read();
    let run = load(app, id).await?;
    Ok(ListedRun {
        cost: store::ledger::calls::cost(db, id).await?,
        todo: store::runs::listings::todo(db, id).await?,
        wait: if run.status == RunStatus::Queued { queue::wait_of(app, &run).await? } else { None },
        run,
    })
}

pub async fn all_listed(app: &App, ids: &[RunId]) -> Result<Vec<ListedRun>> {
    let mut all = Vec::new();
    for id in ids {
        all.push(listed(app, *id).await?);
    }
    Ok(all)
}

/// Lists the loops with failures that nobody has dealt with, each as its latest failure and their number.
pub async fn failures_by_loop(app: &App, caller: &Caller, since: Timestamp, limit: u16) -> Result<Vec<FailuresOfLoop>> {
    caller.needs(KeyScope::Read)?;
    Ok(search::failures_by_loop(&mut app.read(), caller.into(), since, limit).await?)
}

async fn unfinished(app: &App, caller: &Caller, query: Query<'_>, words: &[String]) -> Result<Vec<RunId>> {
    let is_shown = |status: &RunStatus| match query.show {
        Show::All => true,
        Show::ToReview => *status == RunStatus::Waiting,
        Show::Unfinished(wanted) => *status == wanted,
        Show::Todo(_) | Show::Ended(_) => false,
    };
    let mut ids = Vec::new();
    for status in UNFINISHED.into_iter().filter(is_shown) {
        let page = Page::first(if words.is_empty() { u16::MAX } else { MOST_UNFINISHED });
        for id in history::list(&mut app.read(), caller.into(), RunFilter::new(query.loop_id, Some(status)), &page)
            .await?
            .items
        {
            if words.is_empty() || has_words(&load(app, id).await?, words) {
                ids.push(id);
            }
        }
    }
    Ok(ids)
}

fn has_words(run: &StoredRun, words: &[String]) -> bool {
    let text = search_text(&run.definition, &run.progress);
    words.iter().all(|word| text.contains(word))
}

/// Each kind of thing to do has its own stretch of an index, so several kinds are found apart and then merged.
async fn finished(
    app: &App,
    caller: &Caller,
    Query { show, loop_id, since, .. }: Query<'_>,
    words: &[String],
    from: Option<Place>,
    direction: Direction,
    limit: u16,
) -> Result<Found> {
    let any = Filter { loop_id, since, words, ..Filter::default() };
    let of_todo = |todo: Todo| Filter { todo: Some(todo), since: since.filter(|_| todo != Todo::Question), ..any };
    let filters = match show {
        Show::All => vec![any],
        Show::ToReview => ALL_TODOS.map(of_todo).to_vec(),
        Show::Todo(todo) => vec![of_todo(todo)],
        Show::Ended(outcome) => vec![Filter { outcome: Some(outcome), ..any }],
        Show::Unfinished(_) => Vec::new(),
    };
    let nearest_first =
        |one: &Place, other: &Place| if direction == Direction::Older { other.cmp(one) } else { one.cmp(other) };
    let mut places = Vec::new();
    let mut ends = Vec::new();
    for filter in filters {
        let found = search::find(&mut app.read(), caller.into(), filter, from, direction, limit).await?;
        places.extend(found.places);
        ends.extend(found.next);
    }
    // Beyond the nearest place at which one of the searches stopped, runs of that kind would be missing.
    let end = ends.into_iter().min_by(nearest_first);
    places.retain(|place| end.is_none_or(|end| nearest_first(place, &end).is_le()));
    places.sort_by(nearest_first);
    Ok(Found { ids: places.iter().map(|place| place.run_id).collect(), next: end.map(|end| end.run_id) })
}
