//! The credentials and models that a provider has turned away, and until when.

use rondo_core::{outcome::Reason, run::backoff::Backoff};

use crate::{Conn, Result, Tx, db::sql::sql};

pub async fn list(db: &mut Conn) -> Result<Vec<(String, Backoff)>> {
    sql!("SELECT credential, record FROM backoffs").all(db).await
}

pub async fn for_either(db: &mut Conn, key: &str, other_key: &str) -> Result<Vec<Backoff>> {
    sql!("SELECT record FROM backoffs WHERE credential IN ($1, $2)", key, other_key).all(db).await
}

/// Does nothing if the key has a backoff already.
pub async fn insert(tx: &mut Tx, key: &str, backoff: &Backoff) -> Result<()> {
    sql!(
        "INSERT INTO backoffs (credential, record, reason) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        key,
        backoff,
        backoff.reason
    )
    .run(tx)
    .await
}

pub async fn delete(tx: &mut Tx, key: &str) -> Result<()> {
    sql!("DELETE FROM backoffs WHERE credential = $1", key).run(tx).await
}

pub async fn delete_with_reason(tx: &mut Tx, reason: Reason) -> Result<()> {
    sql!("DELETE FROM backoffs WHERE reason = $1", reason).run(tx).await
}
