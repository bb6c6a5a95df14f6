//! Expires old transcripts, fires, events and notices, away from the path of a run. Patches, summaries and files stay,
//! and so does everything of a loop that has ended.

use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;
use rondo_core::ids::LoopId;
use rondo_store as store;
use rondo_store::Scope;

use crate::{App, catalog::objects};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const FIRES_PER_RUN: u64 = 10;
/// A lost worker that owes no report is listed for this long.
const LOST_WORKERS_LISTED_FOR: Duration = Duration::from_hours(24);

/// Removes the next rows that are too old, unless something is still to be done with them.
pub async fn expire_by_age(app: &App) -> Result<()> {
    // A bucket that is down must not keep the rows from expiring.
    let objects_removed = objects::remove_expired(app).await;
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    store::events::delete_before(&mut tx, now - KEPT_FOR).await?;
    store::events::own_writes::delete_before(&mut tx, now - KEPT_FOR).await?;
    store::delivery::notices::delete_before(&mut tx, now - KEPT_FOR).await?;
    store::identity::sessions::delete_expired(&mut tx, now).await?;
    store::loops::proposals::delete_expired(&mut tx, now).await?;
    tx.commit().await?;
    if app.settings.has_workers {
        store::cluster::workers::delete_lost(&app.store, LOST_WORKERS_LISTED_FOR).await?;
    }
    Ok(objects_removed?)
}

/// Trims the history of the loops that have had a fire or finished a run since the last pass.
pub async fn trim_loops(app: &App) -> Result<()> {
    for id in app.wakeups.take_retention_queue() {
        if let Err(error) = trim(app, id).await {
            tracing::error!(loop_id = %id, "old transcripts and fires cannot be removed: {error:#}");
        }
    }
    Ok(())
}

/// Keeps the transcripts of a loop's latest runs that came to their own end, and of all runs since.
async fn trim(app: &App, id: LoopId) -> Result<()> {
    let keep = u64::from(app.settings.keep_runs);
    if !store::runs::history::has_more_than(&mut app.read(), id, keep).await? {
        return Ok(());
    }
    let mut tx = app.write(Scope::Installation).await?;
    if !store::loops::load(&mut tx, id).await?.state.status.is_live() {
        return Ok(());
    }
    let expired = store::runs::artifacts::delete_old_transcripts(&mut tx, id, keep).await?;
    store::runs::fires::delete_old(&mut tx, id, keep * FIRES_PER_RUN).await?;
    tx.commit().await?;
    for key in expired {
        app.blobs.remove(&key).await?;
    }
    Ok(())
}
