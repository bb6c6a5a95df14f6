//! Fires the loops that wait for a stored event. Projects take turns, and a loop that cannot be fired is passed over.

use std::collections::BTreeSet;

use rondo_core::{
    events::{self, chain::RUN_FINISHED},
    fire::{Admission, Fire, FireReason, Source, Verdict},
    ids::{EventId, LoopId, ProjectId},
};
use rondo_store::{self as store, Conn, events::PendingEvent};

use crate::{App, Error, Result, Wakeup, chains, fires::reactions, loops::status, steering::comments};

/// One transaction fires this many loops, so that an event for many loops holds up no other write.
const LOOPS_AT_ONCE: usize = 20;

/// Fires the next few loops for each project's oldest event that has any left. Tells whether there was such an event.
pub async fn next_batch(app: &App) -> Result<bool> {
    let oldest = store::events::oldest_pending_of_each_project(&mut app.read()).await?;
    for &(project, event) in &oldest {
        match fire_next(app, project, event, LOOPS_AT_ONCE).await {
            Err(Error::Internal(_) | Error::Denied(_)) => fire_one_by_one(app, project, event).await?,
            fired => fired?,
        }
    }
    Ok(!oldest.is_empty())
}

/// Finds the loop that has made a batch fail, and passes over it.
async fn fire_one_by_one(app: &App, project: ProjectId, event: EventId) -> Result<()> {
    for _ in 0..LOOPS_AT_ONCE {
        match fire_next(app, project, event, 1).await {
            Err(error @ (Error::Internal(_) | Error::Denied(_))) => {
                tracing::error!(event_id = %event, "a loop cannot be fired for the event: {error:#}");
                return pass_over_next(app, project, event).await;
            }
            fired => fired?,
        }
    }
    Ok(())
}

async fn fire_next(app: &App, project: ProjectId, event: EventId, count: usize) -> Result<()> {
    let now = app.now();
    let mut tx = app.write_in_order(project).await?;
    let Some(mut event) = store::events::pending(&mut tx, event).await? else { return Ok(()) };
    // Whether a comment is a message decides what it does to any trigger, so all loops wait to find that out.
    if event.fanned_to.is_empty() && !comments::hear(app, &mut tx, &event, now).await? {
        store::events::ask_forge_about(&mut tx, event.id).await?;
        store::events::record_fan_out(&mut tx, event.id, None).await?;
        return Ok(tx.commit().await.map(|()| app.wake(Wakeup::Outside))?);
    }
    let batch = next_loops(&mut tx, &event, count).await?;
    let finished_run = (event.name == RUN_FINISHED).then(|| event.payload.clone());
    let mut waits_for_the_forge = false;
    for id in &batch {
        let mut loop_ = store::loops::load(&mut tx, *id).await?;
        let before = loop_.state.clone();
        if let Some(payload) = &finished_run {
            event.payload = payload.clone();
            if let Some(name) = chains::name_for_listener(&mut tx, &loop_, payload).await? {
                event.payload["loop"] = name.into();
            }
        }
        if !reactions::fire_for_event(app, &mut tx, &mut loop_, &event, now).await? {
            store::events::ask_forge_about(&mut tx, event.id).await?;
            waits_for_the_forge = true;
        }
        if loop_.state != before {
            status::update(&mut tx, &mut loop_, now).await?;
        }
    }
    let goes_on_after = batch.last().copied().filter(|_| batch.len() == count);
    store::events::record_fan_out(&mut tx, event.id, goes_on_after).await?;
    app.commit_and_wake(tx).await?;
    if waits_for_the_forge {
        app.wake(Wakeup::Outside);
    }
    app.wakeups.check_retention_of(batch);
    Ok(())
}

/// Records a refusal for the event's next loop without reading that loop. An event that cannot be read is given up.
async fn pass_over_next(app: &App, project: ProjectId, id: EventId) -> Result<()> {
    let mut tx = app.write_in_order(project).await?;
    let next = match store::events::pending(&mut tx, id).await.map_err(Error::from) {
        Ok(Some(event)) => next_loops(&mut tx, &event, 1).await?.pop(),
        Ok(None) | Err(Error::Internal(_)) => None,
        Err(error) => return Err(error),
    };
    if let Some(loop_id) = next {
        let detail = "something that is stored for the loop cannot be read; the server's log has the cause";
        let refusal = Admission::new(Verdict::Refused, FireReason::Unreadable, detail);
        let fire =
            Fire { event_id: Some(id), ..Fire::new(store::ids::next(), loop_id, Source::Event, refusal, app.now()) };
        store::runs::fires::save(&mut tx, &fire, None, None).await?;
    }
    store::events::record_fan_out(&mut tx, id, next).await?;
    Ok(tx.commit().await?)
}

async fn next_loops(db: &mut Conn, event: &PendingEvent, count: usize) -> Result<Vec<LoopId>> {
    let mut waiting = BTreeSet::new();
    for pattern in events::patterns_of(&event.name) {
        waiting.extend(store::events::subscriptions::next_loops(db, event, &pattern, count as u64).await?);
    }
    Ok(waiting.into_iter().take(count).collect())
}
