//! Removes the conversations that agents can no longer resume.

use jiff::Timestamp;
use rondo_store::runs::archives;

use crate::{App, Result};

/// Removes the next conversations that are older than the retention allows. Tells whether there may be more.
pub async fn remove_expired(app: &App) -> Result<bool> {
    let oldest = app.now().checked_sub(app.settings.retention.conversations).unwrap_or(Timestamp::UNIX_EPOCH);
    let runs = archives::with_conversation_from_before(&mut app.read(), oldest).await?;
    for run in &runs {
        archives::delete_conversation(&app.store, &app.blobs, *run).await?;
    }
    Ok(!runs.is_empty())
}
