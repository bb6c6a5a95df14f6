//! A pool of connections to either database.
//!
//! sqlx has a pool for any database, but it takes its options from a URL alone, and PgBouncer needs one that no URL has.

use sqlx::{AssertSqlSafe, PgPool, Postgres, Sqlite, SqlitePool, Transaction};

#[derive(Clone)]
pub(super) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Where a statement is sent.
pub(super) enum Link {
    Pool(Pool),
    SqliteTransaction(Transaction<'static, Sqlite>),
    PostgresTransaction(Transaction<'static, Postgres>),
}

impl Pool {
    pub(super) async fn begin(&self, statement: String) -> sqlx::Result<Link> {
        Ok(match self {
            Self::Sqlite(pool) => Link::SqliteTransaction(pool.begin_with(AssertSqlSafe(statement)).await?),
            Self::Postgres(pool) => Link::PostgresTransaction(pool.begin_with(AssertSqlSafe(statement)).await?),
        })
    }

    pub(super) async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

impl Link {
    pub(super) async fn commit(self) -> sqlx::Result<()> {
        match self {
            Self::Pool(_) => Ok(()),
            Self::SqliteTransaction(transaction) => transaction.commit().await,
            Self::PostgresTransaction(transaction) => transaction.commit().await,
        }
    }
}
