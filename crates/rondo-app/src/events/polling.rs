//! Stores what polling a repository has found, or why it could not be read.

use rondo_core::{ids::ProjectId, notices::Topic};
use rondo_store::events::{
    subscriptions,
    watches::{self, Watch},
};

use super::intake::{self, Arrival, NewEvent};
use crate::{App, Result, notices::outbox};

/// One transaction stores this many events, so that catching up after an outage holds up no other write.
const EVENTS_AT_ONCE: usize = 50;
const MOST_LOOPS_TOLD: u64 = 10;

/// The watch's cursor is saved only once all events that came before it are stored.
pub async fn record(app: &App, watch: &Watch, sender: &str, events: Vec<NewEvent>) -> Result<()> {
    let project = watch.project_id;
    let now = app.now();
    let mut tx = app.write(project).await?;
    for (count, event) in (1..).zip(events) {
        intake::save(&mut tx, project, sender, Arrival::Polled, event, now).await??;
        if count % EVENTS_AT_ONCE == 0 {
            tx.commit().await?;
            tx = app.write(project).await?;
        }
    }
    watches::save_cursor(&mut tx, watch).await?;
    Ok(tx.commit().await?)
}

/// Tells the loops that wait for a repository that it cannot be read. They are told once, until it has been read again.
pub(crate) async fn report_failure(app: &App, project: ProjectId, repo: &str, cause: &str) -> Result<()> {
    let mut tx = app.write(project).await?;
    if watches::mark_broken(&mut tx, project, repo).await? {
        for loop_id in subscriptions::active_loops(&mut tx, project, repo, MOST_LOOPS_TOLD).await? {
            let text = format!("The events of {repo} are held up: {cause}");
            outbox::notify(&mut tx, loop_id, Topic::Attention, None, text, app.now()).await?;
        }
    }
    Ok(tx.commit().await?)
}
