//! Definitions that have been prepared, and wait for their maker to confirm them.

use jiff::Timestamp;
use rondo_core::{
    definition::Definition,
    ids::{ActorId, ProposalId},
};

use crate::{Result, Store, Tx, db::sql::sql};

pub async fn insert(
    store: &Store,
    id: ProposalId,
    key: ActorId,
    definition: &Definition,
    expires_at: Timestamp,
) -> Result<()> {
    sql!(
        "INSERT INTO proposals (id, key_id, definition, expires_at) VALUES ($1, $2, $3, $4)",
        id,
        key,
        definition,
        expires_at
    )
    .run_alone(store)
    .await
}

/// Deletes a key's proposal that has not expired, and gives it.
pub async fn take(store: &Store, id: ProposalId, key: ActorId, now: Timestamp) -> Result<Option<Definition>> {
    let take = sql!(
        "DELETE FROM proposals WHERE id = $1 AND key_id = $2 AND expires_at > $3 RETURNING definition",
        id,
        key,
        now
    );
    Ok(take.alone(store).await?.pop())
}

pub async fn delete_expired(tx: &mut Tx, now: Timestamp) -> Result<()> {
    sql!("DELETE FROM proposals WHERE expires_at < $1", now).run(tx).await
}
