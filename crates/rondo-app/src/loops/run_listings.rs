//! Lists each finished run with what it leaves for a person to do.

use rondo_core::{
    events::Subject,
    outcome::Outcome,
    run::{
        listing::{Todo, search_text},
        progress::Progress,
    },
};
use rondo_store as store;
use rondo_store::{
    Tx,
    runs::{
        StoredRun,
        listings::{self, NewListing},
    },
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Result;

/// Lists a run that has just finished. One that has ended well settles the earlier questions and failures of its task.
pub(crate) async fn record(tx: &mut Tx, run: &StoredRun, progress: &Progress, outcome: Outcome) -> Result<()> {
    if outcome.is_good() {
        listings::clear_setbacks_of_task(tx, run.loop_id, &task_of(run)).await?;
    }
    insert(tx, run, progress, Todo::of(&run.definition, outcome, progress)).await
}

/// Takes a run that someone has acted on off the list, and its notices out of the inbox.
pub(crate) async fn settle(tx: &mut Tx, run: &StoredRun) -> Result<()> {
    listings::clear_todo(tx, run.id).await?;
    Ok(store::delivery::notices::mark_answered(tx, run).await?)
}

pub(crate) async fn insert(tx: &mut Tx, run: &StoredRun, progress: &Progress, todo: Option<Todo>) -> Result<()> {
    let cost = store::ledger::calls::cost(tx, run.id).await?;
    let search_text = &search_text(&run.definition, progress);
    Ok(listings::insert(tx, &NewListing { run: run.id, todo, task: &task_of(run), cost, search_text }).await?)
}

/// Gives a text that is the same for a loop's runs that have the same subject and the same inputs.
fn task_of(run: &StoredRun) -> String {
    let task = json!([run.subject.as_ref().and_then(Subject::key), run.inputs]);
    hex::encode(&Sha256::digest(task.to_string())[..8])
}
