//! What a run asks for while it goes on: writes to a forge, a person's attention, and leave to change the world outside.

use rondo_core::{delivery::WriteRequest, events::Occurrence, identity::access::Denied, ids::RunId, notices::Topic};
use rondo_store as store;
use rondo_store::{
    Conn,
    events::{OccurrenceKey, own_writes},
    runs::{StoredRun, candidates},
};

use crate::{App, Result, notices::outbox};

const MOST_WRITES: usize = 20;
const MOST_ATTENTION: usize = 10;

/// Lists the writes that a run has asked for, or one of its candidates.
pub async fn writes(db: &mut Conn, run: RunId, candidate: Option<u64>) -> Result<Vec<WriteRequest>> {
    Ok(match candidate {
        Some(number) => candidates::requests(db, run, number).await?,
        None => store::runs::requests(db, run).await?,
    })
}

/// Keeps a write for the run's delivery. A candidate's is only made if it is chosen. Asking twice asks once.
pub async fn add_write(app: &App, run: &StoredRun, candidate: Option<u64>, request: WriteRequest) -> Result<()> {
    let mut tx = app.write(run.home).await?;
    let mut requests = writes(&mut tx, run.id, candidate).await?;
    requests.extend((!requests.contains(&request)).then_some(request));
    if requests.len() > MOST_WRITES {
        return Err(Denied::TooOften(format!("a run may ask for {MOST_WRITES} writes")).into());
    }
    match candidate {
        Some(number) => candidates::set_requests(&mut tx, run.id, number, requests).await?,
        None => store::runs::set_requests(&mut tx, run.id, requests).await?,
    }
    Ok(tx.commit().await?)
}

/// Asks the owner to look at something, in a message of one line. Tells whether the run had not asked the same before.
pub async fn ask_for_attention(app: &App, run: &StoredRun, message: &str) -> Result<bool> {
    let mut tx = app.write(run.home).await?;
    let asked = store::runs::find(&mut tx, run.id).await?.map(|run| run.attention).unwrap_or_default();
    if message.is_empty() || asked.lines().count() >= MOST_ATTENTION {
        return Err(Denied::TooOften(format!("a run may ask {MOST_ATTENTION} times, with a message")).into());
    }
    if asked.lines().any(|line| line == message) {
        return Ok(false);
    }
    store::runs::add_attention(&mut tx, run.id, message).await?;
    outbox::notify(&mut tx, run.loop_id, Topic::Attention, Some(run.id), message.to_owned(), app.now()).await?;
    tx.commit().await?;
    Ok(true)
}

/// Must be called before anything that may change the world outside. It refuses a run that has been halted, so that
/// nothing follows a stop, and it records the time for the stop's receipt. `expected` is what the forge will report of
/// the write in `repo`, by which the loop then knows that event for its own.
pub async fn before_outside_write(app: &App, run: &StoredRun, repo: &str, expected: &[Occurrence]) -> Result<()> {
    let now = app.now();
    let mut tx = app.write(run.home).await?;
    if store::runs::halt_of(&mut tx, run.id).await?.is_some() {
        return Err(Denied::Conflict("the run was halted".into()).into());
    }
    store::loops::record_outside_write(&mut tx, run.loop_id, now).await?;
    for occurrence in expected {
        own_writes::save(&mut tx, run.home.project(), &OccurrenceKey::new(repo, occurrence), run.id, now).await?;
    }
    Ok(tx.commit().await?)
}
