//! Browsers' sessions, and the one-time links that begin them. Each stands for a key, and only its hash is stored.

use jiff::Timestamp;
use rondo_core::ids::ActorId;

use crate::{Conn, Result, Store, Tx, db::sql::sql};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenKind {
    Link,
    Session,
}

pub async fn insert(store: &Store, kind: TokenKind, hash: &str, key: ActorId, expires_at: Timestamp) -> Result<()> {
    sql!(
        "INSERT INTO sessions (hash, key_id, is_link, expires_at) VALUES ($1, $2, $3, $4)",
        hash,
        key,
        kind == TokenKind::Link,
        expires_at
    )
    .run_alone(store)
    .await
}

/// Deletes a link that has not expired, and gives its key.
pub async fn take_link(store: &Store, hash: &str, now: Timestamp) -> Result<Option<ActorId>> {
    let take =
        sql!("DELETE FROM sessions WHERE hash = $1 AND is_link = 1 AND expires_at > $2 RETURNING key_id", hash, now);
    Ok(take.alone(store).await?.pop())
}

pub async fn key_of_session(db: &mut Conn, hash: &str, now: Timestamp) -> Result<Option<ActorId>> {
    sql!("SELECT key_id FROM sessions WHERE hash = $1 AND is_link = 0 AND expires_at > $2", hash, now)
        .optional(db)
        .await
}

pub async fn delete(store: &Store, hash: &str) -> Result<()> {
    sql!("DELETE FROM sessions WHERE hash = $1", hash).run_alone(store).await
}

pub async fn delete_expired(tx: &mut Tx, now: Timestamp) -> Result<()> {
    sql!("DELETE FROM sessions WHERE expires_at < $1", now).run(tx).await
}
