//! How checks did on a base commit, so that later attempts and runs need not run them there again.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::{Store, columns::Columns};

/// A check can also depend on what no cache key holds, such as the date or a registry's newest package.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

impl Store {
    /// The exit codes of the first checks, as far as they are known.
    pub async fn base_checks(&self, cache_key: &str, now: Timestamp) -> Result<Vec<i32>> {
        let query = sqlx::query("SELECT exit_codes FROM base_checks WHERE cache_key = $1 AND created_at > $2");
        let row = query.bind(cache_key).bind((now - KEPT_FOR).as_millisecond()).fetch_optional(&self.reader).await?;
        row.map_or(Ok(Vec::new()), |row| row.json("exit_codes"))
    }

    pub async fn save_base_checks(&self, cache_key: &str, exit_codes: &[i32], now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let delete = sqlx::query("DELETE FROM base_checks WHERE cache_key = $1 OR created_at <= $2");
        delete.bind(cache_key).bind((now - KEPT_FOR).as_millisecond()).execute(&mut *tx).await?;
        sqlx::query("INSERT INTO base_checks (cache_key, exit_codes, created_at) VALUES ($1, $2, $3)")
            .bind(cache_key)
            .bind(serde_json::to_string(exit_codes)?)
            .bind(now.as_millisecond())
            .execute(&mut *tx)
            .await?;
        Ok(tx.commit().await?)
    }
}
