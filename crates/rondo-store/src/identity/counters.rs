//! Numbers that are never given twice.

use crate::{Result, Tx, db::sql::sql};

/// Gives the counter's next number. The first is 1.
pub async fn next(tx: &mut Tx, counter: &str) -> Result<u64> {
    sql!(
        "INSERT INTO counters (name, latest) VALUES ($1, 1)
          ON CONFLICT (name) DO UPDATE SET latest = counters.latest + 1 RETURNING latest",
        counter
    )
    .one(tx)
    .await
}
