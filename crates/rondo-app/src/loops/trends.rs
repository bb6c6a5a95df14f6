//! How loops and projects have been doing. It reads running counts and the latest runs, so that nothing is scanned.
//!
//! A function that takes a `Loop` checks no rights, since its caller has been given that loop.

use std::collections::BTreeMap;

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use rondo_core::{
    identity::access::{Action, Caller, KeyScope},
    ids::LoopId,
    loops::{Loop, agent_totals::AgentTotals},
    models::usage::Amount,
    money::Usd,
    run::Measurement,
};
use rondo_store as store;
pub use rondo_store::runs::history::RunSummary;
use rondo_store::{
    ledger::tallies::{self, Periods},
    runs::history,
};

use super::find::find_for;
use crate::{App, Result};

/// One day of a project, in UTC, without other people's personal loops.
pub struct Day {
    pub date: Date,
    pub usd: Usd,
    /// The number of runs with each outcome, and under `merged` that of merged pull requests.
    pub counts: BTreeMap<String, u64>,
}

/// A loop at a glance.
pub struct Activity {
    /// The latest runs that have left the queue, oldest first.
    pub runs: Vec<RunSummary>,
    pub runs_today: u64,
    pub today: Amount,
    pub total: Amount,
}

/// Gives the last `count` days, oldest first.
pub async fn days(app: &App, caller: &Caller, count: u16) -> Result<Vec<Day>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let first = TimeZone::UTC.to_datetime(app.now()).date() - (i32::from(count) - 1).days();
    let dates: Vec<Date> = first.series(1.day()).take(count.into()).collect();
    let spent = tallies::project_spend(db, caller.into(), &dates).await?;
    let counts = store::ledger::daily_counts::since(db, caller.into(), first).await?;
    let counts_on = |date| {
        let mut sums = BTreeMap::new();
        counts.iter().filter(|it| it.day == date).for_each(|it| *sums.entry(it.word.clone()).or_default() += it.count);
        sums
    };
    Ok(dates.into_iter().zip(spent).map(|(date, usd)| Day { date, usd, counts: counts_on(date) }).collect())
}

pub async fn activity(app: &App, loop_: &Loop, runs: u16) -> Result<Activity> {
    let db = &mut app.read();
    let used = tallies::read(db, &Periods::of_loop(loop_, app.now())).await?;
    let mut runs = history::latest(db, loop_.id, runs.into()).await?;
    runs.reverse();
    Ok(Activity { runs, runs_today: used.day.runs, today: used.day.used, total: used.total.used })
}

/// Gives what the latest finished runs measured, oldest first, each with whether its result was kept.
pub async fn measurements(app: &App, caller: &Caller, id: LoopId, runs: u16) -> Result<Vec<(Measurement, bool)>> {
    caller.needs(KeyScope::Read)?;
    find_for(app, caller, id, Action::ReadRuns).await?;
    let results = history::latest_results(&mut app.read(), id, runs.into()).await?;
    Ok(results
        .into_iter()
        .rev()
        .filter_map(|(outcome, progress)| Some((progress.metric?, outcome.is_good())))
        .collect())
}

/// Gives what each agent and model has done for a loop, with the one that has won most first.
pub async fn agent_totals(app: &App, loop_: &Loop) -> Result<Vec<AgentTotals>> {
    Ok(store::ledger::agent_totals::list(&mut app.read(), loop_.id).await?)
}

/// Counts all runs that a loop has had, finished or not.
pub async fn count_runs(app: &App, loop_: &Loop) -> Result<u64> {
    let unfinished = store::runs::queue::unfinished(&mut app.read(), loop_.id).await?;
    Ok(loop_.state.finished_runs + unfinished.running + unfinished.queued)
}

/// Counts the summaries, patches, files and pull requests that a loop's runs have made.
pub async fn count_work(app: &App, loop_: &Loop) -> Result<u64> {
    Ok(store::runs::artifacts::count_work(&mut app.read(), loop_.id).await?)
}

pub async fn count_open_findings(app: &App, loop_: &Loop) -> Result<u64> {
    Ok(store::memory::findings::count_open(&mut app.read(), loop_.id).await?)
}
