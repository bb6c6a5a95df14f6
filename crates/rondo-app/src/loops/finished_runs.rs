//! Counts a served run that has finished, however it came to its end, and tells other loops of it.

use jiff::Timestamp;
use rondo_core::{
    loops::{Loop, agent_totals::AgentShare},
    outcome::Ending,
    run::progress::Progress,
};
use rondo_store::{self as store, Tx, runs::StoredRun};

use crate::{Result, chains};

pub(crate) async fn record(
    tx: &mut Tx,
    loop_: &Loop,
    run: &StoredRun,
    progress: &Progress,
    ending: &Ending,
    now: Timestamp,
) -> Result<()> {
    store::ledger::daily_counts::add_runs(tx, loop_, ending.reason.outcome(), 1, now).await?;
    super::run_listings::record(tx, run, progress, ending.reason.outcome()).await?;
    let candidates = store::runs::candidates::list(tx, run.id).await?;
    let spent = store::ledger::calls::spend_by_payer(tx, run.id).await?;
    let shares = AgentShare::of_run(&run.definition, progress, &candidates, &spent);
    store::ledger::agent_totals::count_run(tx, loop_.id, run.id, shares).await?;
    chains::announce(tx, loop_, run, progress, ending, now).await
}
