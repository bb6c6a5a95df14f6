//! Fires the loops that wait for a stored event.

use std::collections::BTreeSet;

use rondo_core::{events, ids::LoopId};
use rondo_store as store;
use rondo_store::Scope;

use crate::{App, Result, fires::reactions, loops::status};

/// One transaction fires this many loops, so that an event for many loops holds up no other write.
const LOOPS_AT_ONCE: usize = 20;

/// Fires the next few loops for the oldest event that has any left. Tells whether there was such an event.
pub async fn fan_out_next(app: &App) -> Result<bool> {
    if store::events::oldest_pending(&mut app.read()).await?.is_none() {
        return Ok(false);
    }
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let Some(event) = store::events::oldest_pending(&mut tx).await? else { return Ok(false) };
    let mut waiting = BTreeSet::new();
    for pattern in events::patterns_of(&event.name) {
        waiting
            .extend(store::events::subscriptions::next_loops(&mut tx, &event, &pattern, LOOPS_AT_ONCE as u64).await?);
    }
    let batch: Vec<LoopId> = waiting.into_iter().take(LOOPS_AT_ONCE).collect();
    for id in &batch {
        let mut loop_ = store::loops::load(&mut tx, *id).await?;
        let before = loop_.state.clone();
        reactions::fire_for_event(app, &mut tx, &mut loop_, &event, now).await?;
        if loop_.state != before {
            status::update(&mut tx, &mut loop_, now).await?;
        }
    }
    let goes_on_after = batch.last().copied().filter(|_| batch.len() == LOOPS_AT_ONCE);
    store::events::record_fan_out(&mut tx, event.id, goes_on_after).await?;
    app.commit_and_wake(tx).await?;
    app.wakeups.check_retention_of(batch);
    Ok(true)
}
