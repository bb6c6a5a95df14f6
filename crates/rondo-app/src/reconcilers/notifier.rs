//! Sends what is due in the outbox. A crash between sending and recording sends a message twice, and never not at all.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{definition::Destination, ids::Home};
use rondo_store::delivery::outbox::{DueMessage, due, next_due};

use super::jobs::BackgroundJobs;
use crate::{
    App,
    notices::{channels, outbox},
};

pub(super) async fn send_due(app: App, jobs: BackgroundJobs) -> Result<Option<Timestamp>> {
    let now = app.now();
    for DueMessage { home, destination, .. } in due(&mut app.read(), now).await? {
        jobs.start(&app, home.project(), format!("send {destination}"), send_next(app.clone(), home, destination));
    }
    Ok(next_due(&mut app.read(), now).await?)
}

/// It reads the outbox again, because the job before it may have sent the message since the reconciler saw that.
async fn send_next(app: App, home: Home, to: Destination) -> Result<()> {
    let all_due = due(&mut app.read(), app.now()).await?;
    let Some(message) = all_due.iter().find(|due| due.home == home && due.destination == to) else { return Ok(()) };
    let tried = channels::send(&app, message).await;
    if let Err(unsent) = &tried {
        tracing::warn!(loop_id = %message.notice.loop_id, "a notice was not sent: {unsent:?}");
    }
    Ok(outbox::record_try(&app, message, tried).await?)
}
