//! Expires what is in the database and among the artifacts, away from the path of a run. Unless the operator says
//! otherwise, patches, summaries, files and the records of runs stay, and so does everything of a loop that has ended.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rondo_core::ids::LoopId;
use rondo_store as store;
use rondo_store::{Scope, ledger::calls, runs::expiry};

use crate::{
    App,
    catalog::objects,
    runs::{carried, conversations},
};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const FIRES_PER_RUN: u64 = 10;
/// A lost worker that owes no report is listed for this long.
const LOST_WORKERS_LISTED_FOR: Duration = Duration::from_hours(24);

/// Removes at once all that a server's reaper would remove in time.
pub async fn expire_all(app: &App) -> Result<()> {
    while expire_by_age(app).await? {}
    for id in store::loops::all_ids(&mut app.read()).await? {
        trim(app, id).await?;
    }
    Ok(())
}

/// Removes the next rows that are too old, unless something is still to be done with them. Tells whether there may be
/// more.
pub async fn expire_by_age(app: &App) -> Result<bool> {
    // A bucket that is down must neither keep the rows from expiring, nor make this server look unhealthy.
    if let Err(error) = objects::remove_expired(app).await {
        tracing::error!("expired objects cannot be removed: {error:#}");
    }
    let has_removed_conversations = conversations::remove_expired(app).await.unwrap_or_else(|error| {
        tracing::error!("expired conversations cannot be removed: {error:#}");
        false
    });
    let now = app.now();
    let retention = app.settings.retention;
    let ago = |time: Duration| now.checked_sub(time).unwrap_or(Timestamp::UNIX_EPOCH);
    let to_fold = calls::runs_to_fold(&mut app.read(), ago(retention.calls)).await?;
    let to_delete = match retention.records {
        Some(age) => expiry::finished_before(&mut app.read(), ago(age)).await?,
        None => Vec::new(),
    };
    let mut tx = app.write(Scope::Installation).await?;
    for run in &to_fold {
        calls::fold(&mut tx, *run).await?;
    }
    let mut folders = Vec::new();
    for run in &to_delete {
        folders.extend(expiry::delete(&mut tx, *run).await?);
    }
    let audit_entries = store::identity::audit::delete_before(&mut tx, ago(retention.audit)).await?;
    store::events::delete_before(&mut tx, now - KEPT_FOR).await?;
    store::events::own_writes::delete_before(&mut tx, now - KEPT_FOR).await?;
    store::delivery::notices::delete_before(&mut tx, now - KEPT_FOR).await?;
    store::identity::sessions::delete_expired(&mut tx, now).await?;
    store::loops::proposals::delete_expired(&mut tx, now).await?;
    tx.commit().await?;
    for folder in folders {
        app.blobs.remove_folder(&folder).await?;
    }
    if app.settings.has_workers {
        store::cluster::workers::delete_lost(&app.store, LOST_WORKERS_LISTED_FOR).await?;
    }
    Ok(!to_fold.is_empty() || !to_delete.is_empty() || audit_entries > 0 || has_removed_conversations)
}

/// Trims the history of the loops that have had a fire or finished a run since the last pass.
pub async fn trim_loops(app: &App) -> Result<()> {
    for id in app.wakeups.take_retention_queue() {
        if let Err(error) = trim(app, id).await {
            tracing::error!(loop_id = %id, "the loop's history cannot be trimmed: {error:#}");
        }
    }
    Ok(())
}

/// Keeps the transcripts of a loop's latest runs that came to their own end, and of all runs since.
async fn trim(app: &App, id: LoopId) -> Result<()> {
    carried::compact(app, id).await?;
    let keep = u64::from(app.settings.retention.transcripts);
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
