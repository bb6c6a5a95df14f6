//! Wakes the loops for which something is due.

use std::{collections::HashMap, iter::repeat};

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::ids::{LoopId, ProjectId};
use rondo_store as store;

use crate::{App, Wakeup, fires};

/// This many loops share one synced commit, which holds up other writers for a few hundredths of a second.
const LOOPS_AT_ONCE: usize = 50;

/// Gives the time at which it next has work.
pub async fn process_due(app: &App) -> Result<Option<Timestamp>> {
    let now = app.now();
    let mut has_changed = false;
    let mut due = HashMap::<ProjectId, Vec<LoopId>>::new();
    for (project, id) in store::loops::due(&mut app.read(), now).await? {
        due.entry(project).or_default().push(id);
    }
    for (project, batch) in
        due.iter().flat_map(|(project, loops)| repeat(*project).zip(loops.chunks(LOOPS_AT_ONCE))).collect::<Vec<_>>()
    {
        if fires::process_due(app, project, batch).await.is_ok() {
            has_changed = true;
            continue;
        }
        // One loop's trouble must not hold up the others.
        for id in batch {
            match fires::process_due(app, project, &[*id]).await {
                Ok(()) => has_changed = true,
                Err(error) => tracing::error!(loop_id = %id, "the loop cannot be scheduled: {error:#}"),
            }
        }
    }
    if has_changed {
        app.wake(Wakeup::Runs);
        return Ok(Some(now));
    }
    Ok(store::loops::next_due(&mut app.read(), now).await?)
}
