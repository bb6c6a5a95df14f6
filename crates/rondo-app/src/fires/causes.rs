//! Reads fires together with what caused them, and what an event has caused.

use rondo_core::{
    fire::Fire,
    identity::access::{Caller, KeyScope},
    ids::{EventId, LoopId},
    page::{Listing, Page},
    run::Run,
};
use rondo_store::runs::fires;
pub use rondo_store::runs::fires::FireWithCause;

use crate::{App, Result, loops};

pub async fn list(app: &App, caller: &Caller, loop_id: LoopId, page: &Page) -> Result<Listing<FireWithCause>> {
    loops::find(app, caller, loop_id).await?;
    Ok(fires::list_with_causes(&mut app.read(), loop_id, page).await?)
}

/// Finds the fire that made a run which the caller has been given.
pub async fn of_run(app: &App, run: &Run) -> Result<Option<FireWithCause>> {
    Ok(fires::cause_of_run(&mut app.read(), run.id).await?)
}

/// Lists the first fires that an event has made, each with its loop's name unless that loop is archived.
pub async fn of_event(app: &App, caller: &Caller, event: EventId, limit: u64) -> Result<Vec<(Fire, Option<String>)>> {
    caller.needs(KeyScope::Read)?;
    Ok(fires::of_event(&mut app.read(), caller.into(), event, limit).await?)
}
