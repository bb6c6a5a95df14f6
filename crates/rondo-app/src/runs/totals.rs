//! What the runs of a period add up to. Those are the runs that finished in it, and all that have not finished.

use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit, tz::TimeZone};
use rondo_core::{
    identity::access::{Caller, KeyScope},
    loops::Loop,
    money::Usd,
    outcome::Outcome,
    run::Cost,
};
use rondo_store as store;
pub use rondo_store::ledger::run_totals::Group;
use rondo_store::ledger::run_totals::{self, QUARTER};

use crate::{App, Result};

/// A period with more runs than this is not broken down by loop, since that reads a row for each run.
pub const MOST_RUNS_BY_LOOP: u64 = 5000;
const COSTLIEST_LOOPS: u64 = 5;
/// The cost of a merged change is taken over this many days.
pub const DAYS_OF_MERGES: i64 = 56;

pub struct Totals {
    /// The finished runs, by how they ended.
    pub outcomes: Vec<Group<Outcome>>,
    /// The cost of those, and of the unfinished runs so far.
    pub cost: Cost,
    pub of_unfinished: Cost,
    pub costliest: Vec<Group<Loop>>,
}

/// Gives the latest time, up to this one, at which a period can begin.
pub fn start_of_quarter(time: Timestamp) -> Timestamp {
    let quarters = TimestampRound::new().smallest(Unit::Minute).increment(QUARTER.as_mins()).mode(RoundMode::Floor);
    time.round(quarters).unwrap_or(time)
}

/// `since` must be the start of a quarter of an hour.
pub async fn since(app: &App, caller: &Caller, since: Timestamp) -> Result<Totals> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let outcomes = run_totals::by_outcome(db, caller.into(), since).await?;
    let of_unfinished = store::ledger::calls::cost_of_unfinished(db, caller.into()).await?;
    let mut cost = of_unfinished;
    outcomes.iter().for_each(|group| cost += group.cost);
    let mut costliest = Vec::new();
    if outcomes.iter().map(|group| group.runs).sum::<u64>() <= MOST_RUNS_BY_LOOP {
        for Group { key, runs, cost } in run_totals::by_loop(db, caller.into(), since, COSTLIEST_LOOPS).await? {
            costliest.push(Group { key: store::loops::load(db, key).await?, runs, cost });
        }
    }
    Ok(Totals { outcomes, cost, of_unfinished, costliest })
}

/// Adds up the runs that finished between each of these times and the next.
pub async fn over_time(app: &App, caller: &Caller, bounds: &[Timestamp]) -> Result<Vec<Group<Timestamp>>> {
    caller.needs(KeyScope::Read)?;
    let mut groups = Vec::new();
    for pair in bounds.windows(2) {
        groups.push(run_totals::between(&mut app.read(), caller.into(), pair[0], pair[1]).await?);
    }
    Ok(groups)
}

/// Gives the number of pull requests that were merged lately, and all spend of that time for each, if there were any.
pub async fn per_merge(app: &App, caller: &Caller) -> Result<Option<(u64, Usd)>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let now = app.now();
    let first =
        (now - SignedDuration::from_hours(24 * DAYS_OF_MERGES)).to_zoned_datetime(TimeZone::UTC).start_of_day()?;
    let merges = store::ledger::daily_counts::merges_since(db, caller.into(), first.date()).await?;
    if merges == 0 {
        return Ok(None);
    }
    let spent = run_totals::between(db, caller.into(), first.timestamp(), now + QUARTER).await?.cost.usd;
    Ok(Some((merges, Usd(spent.0 / merges))))
}
