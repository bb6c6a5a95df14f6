//! How a loop has been doing. It reads running counts and the latest runs, so that nothing is scanned.
//!
//! A function that takes a `Loop` checks no rights, since its caller has been given that loop.

use rondo_core::{
    identity::access::{Action, Caller, KeyScope},
    ids::LoopId,
    loops::{Loop, agent_totals::AgentTotals},
    run::Measurement,
};
use rondo_store as store;
pub use rondo_store::{ledger::tallies::Tally, runs::history::RunSummary};
use rondo_store::{
    ledger::tallies::{self, Periods},
    runs::history,
};

use super::find::find_for;
use crate::{App, Result};

/// A loop at a glance.
pub struct Activity {
    /// The latest runs that have left the queue, oldest first.
    pub runs: Vec<RunSummary>,
    pub runs_today: u64,
    pub today: Tally,
    pub total: Tally,
}

pub async fn activity(app: &App, loop_: &Loop, runs: u16) -> Result<Activity> {
    let db = &mut app.read();
    let used = tallies::read(db, &Periods::of_loop(loop_, app.now())).await?;
    let mut runs = history::latest(db, loop_.id, runs.into()).await?;
    runs.reverse();
    Ok(Activity { runs, runs_today: used.day.runs, today: used.day, total: used.total })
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
