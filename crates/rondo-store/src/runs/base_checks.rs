//! How checks did on a base commit, so that later attempts and runs need not run them there again.

use jiff::{SignedDuration, Timestamp};

use crate::{Conn, Result, Store, db::sql::sql};

/// A check can also depend on what no cache key holds, such as the date or a registry's newest package.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

/// Gives the exit codes of the first checks, as far as they are known.
pub async fn find(db: &mut Conn, cache_key: &str, now: Timestamp) -> Result<Vec<i32>> {
    let query =
        sql!("SELECT exit_codes FROM base_checks WHERE cache_key = $1 AND created_at > $2", cache_key, now - KEPT_FOR);
    Ok(query.optional(db).await?.unwrap_or_default())
}

pub async fn save(store: &Store, cache_key: &str, exit_codes: &[i32], now: Timestamp) -> Result<()> {
    sql!("DELETE FROM base_checks WHERE created_at <= $1", now - KEPT_FOR).run_alone(store).await?;
    sql!(
        "INSERT INTO base_checks (cache_key, exit_codes, created_at) VALUES ($1, $2, $3)
          ON CONFLICT (cache_key) DO UPDATE SET exit_codes = $2, created_at = $3",
        cache_key,
        exit_codes.to_vec(),
        now
    )
    .run_alone(store)
    .await
}
