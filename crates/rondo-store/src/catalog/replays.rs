//! The answers to requests that a client may send again.

use jiff::Timestamp;
use serde_json::Value;

use crate::{Conn, Result, Tx, db::sql::sql};

pub async fn find(db: &mut Conn, request: &str) -> Result<Option<Value>> {
    sql!("SELECT answer FROM replays WHERE request = $1", request).optional(db).await
}

pub async fn insert(tx: &mut Tx, request: &str, answer: &Value, now: Timestamp) -> Result<()> {
    sql!("INSERT INTO replays (request, answer, created_at) VALUES ($1, $2, $3)", request, answer, now).run(tx).await
}

pub async fn delete_before(tx: &mut Tx, time: Timestamp) -> Result<()> {
    sql!("DELETE FROM replays WHERE created_at < $1", time).run(tx).await
}
