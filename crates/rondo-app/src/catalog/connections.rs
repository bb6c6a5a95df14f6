//! What follows from saving or deleting a connection.

use jiff::Timestamp;
use rondo_core::{
    catalog::Entry,
    definition::Connection,
    ids::ProjectId,
    loops::{LoopStatus, StatusCause},
    outcome::Reason,
};
use rondo_store as store;
use rondo_store::{
    Tx,
    delivery::pulls::{self, Wake},
};

use crate::{Result, loops::status, resources::connections};

/// Lets whatever waits for a forge try again at once, since its connection may have been mended.
pub(super) async fn after_save(tx: &mut Tx, project: ProjectId) -> Result<()> {
    store::events::watches::wake(tx, project, None).await?;
    store::events::retry_trust_checks(tx, project).await?;
    store::loops::repositories::wake(tx, project, None).await?;
    pulls::wake(tx, Wake::Project(project)).await?;
    Ok(store::runs::queue::end_backoffs(tx, Some(project), Reason::ForgeUnavailable).await?)
}

/// Tells the owners of the loops that have a repository which only the deleted connection served, or pauses those
/// that ask for that.
pub(super) async fn after_delete(tx: &mut Tx, project: ProjectId, deleted: &Entry, now: Timestamp) -> Result<()> {
    let Ok(Connection::Forge(forge)) = Connection::from_stored(&deleted.keys) else { return Ok(()) };
    let left = connections::all(tx, project).await?;
    let is_lost = |repo: &String| forge.name_of(repo).is_some() && connections::forge_among(&left, repo).is_none();
    let mut affected = store::loops::live(tx, project, false).await?;
    affected.retain(|loop_| loop_.definition.named_repos().any(is_lost));
    for mut loop_ in affected {
        let cause = format!("the connection `{}` was deleted", deleted.name);
        let asks_to_pause = loop_.definition.limits.failure_policy.pauses_without_connection;
        if asks_to_pause && loop_.state.status == LoopStatus::Active {
            loop_.pause_itself(StatusCause::ConnectionRemoved, cause, now);
        } else if loop_.state.lacks.is_none() {
            // It still has a connection for another repository, and so seems to lack nothing.
            loop_.notify_of_loss(&cause);
        }
        status::update(tx, &mut loop_, now).await?;
    }
    Ok(())
}
