//! Opening and migrating a database, and beginning its transactions.

use std::{error::Error, fs::File, io, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use object_store::Error::{Generic, PermissionDenied, Unauthenticated};
use sqlx::{
    Any, AnyPool, Executor, SqlStr, Transaction,
    any::{AnyArguments, AnyPoolOptions},
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    query::Query,
};
use url::Url;

use crate::{
    Cipher,
    holds::{Hold, Superseded},
    peers,
};

/// Append only: a released migration is checksummed in users' databases.
const MIGRATIONS: [(&str, &str); 3] = [
    ("runs", include_str!("../migrations/0001_runs.sql")),
    ("estimates", include_str!("../migrations/0002_estimates.sql")),
    ("base checks", include_str!("../migrations/0003_base_checks.sql")),
];

const SQLITE_FULL: &str = "13";
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

/// So that a process which freezes in its turn to write holds up the others only briefly.
const POSTGRES_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '10s'";

#[derive(Clone)]
pub struct Store {
    pub(crate) reader: AnyPool,
    pub(crate) writer: AnyPool,
    pub(crate) cipher: Cipher,
    /// Begins a transaction once it is this writer's turn.
    pub(crate) begin: &'static str,
    /// PostgreSQL's, for what needs a connection of its own.
    pub(crate) address: Option<Arc<Url>>,
    /// Set for a run on a worker.
    pub(crate) hold: Option<Hold>,
}

impl Store {
    pub async fn sqlite(path: &Path, cipher: Cipher) -> Result<Self> {
        let url = sqlite_url(path, "rwc")?;
        let pool = |size| {
            pool_options(size, SQLITE_SETTINGS, Duration::from_mins(1)).test_before_acquire(false).connect_lazy(&url)
        };
        // With one writing connection, writers queue here instead of sleeping in SQLite's busy handler.
        let store =
            Self { reader: pool(2)?, writer: pool(1)?, cipher, begin: "BEGIN IMMEDIATE", address: None, hold: None };

        // sqlx takes no lock to migrate SQLite, and two first runs may start together.
        let lock = File::create(path.with_extension("lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        let migrated = store.migrate().await.with_context(|| format!("cannot open the database {}", path.display()));
        if migrated.is_err() {
            store.close().await;
        }
        migrated.map(|()| store)
    }

    /// Copies a SQLite database as it is at one moment, whoever is writing to it. It is not migrated.
    pub async fn snapshot(path: &Path, into: &Path) -> Result<()> {
        let pool = pool_options(1, "PRAGMA busy_timeout = 30000", Duration::from_mins(1))
            .connect(&sqlite_url(path, "rw")?)
            .await?;
        let copied = sqlx::query("VACUUM INTO $1").bind(into.to_string_lossy().into_owned()).execute(&pool).await;
        pool.close().await;
        Ok(copied.map(drop)?)
    }

    /// While it is down, a query waits for it as long as `patience`.
    pub async fn postgres(url: &Url, cipher: Cipher, patience: Duration) -> Result<Self> {
        // A pool would only say that it has given up.
        peers::connect(url).await?;
        let pool = || pool_options(4, POSTGRES_SETTINGS, patience).connect_lazy(url.as_str());
        let begin = "BEGIN; SELECT pg_advisory_xact_lock(1)";
        let address = Some(Arc::new(url.clone()));
        let store = Self { reader: pool()?, writer: pool()?, cipher, begin, address, hold: None };
        store.migrate().await.with_context(|| format!("cannot open the database {}", peers::shown(url)))?;
        Ok(store)
    }

    /// Whether other machines may use it too.
    pub fn is_shared(&self) -> bool {
        self.address.is_some()
    }

    pub async fn check_reachable(&self) -> Result<()> {
        Ok(self.reader.execute("SELECT 1").await.map(drop)?)
    }

    /// Waits for the connections to close, which lets SQLite fold its log into the database file.
    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }

    pub(crate) async fn write(&self) -> Result<Transaction<'static, Any>> {
        let mut tx = self.writer.begin_with(self.begin).await?;
        self.check_hold(&mut tx).await?;
        Ok(tx)
    }

    /// For one statement on which no rule depends. It saves the two round trips of a transaction.
    pub(crate) async fn write_alone(&self, statement: Query<'_, Any, AnyArguments>) -> Result<()> {
        if self.hold.is_none() {
            return Ok(statement.execute(&self.writer).await.map(drop)?);
        }
        let mut tx = self.write().await?;
        statement.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    async fn migrate(&self) -> Result<()> {
        let migrations = MIGRATIONS.into_iter().zip(1..).map(|((name, sql), version)| {
            Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
        });
        match Migrator::with_migrations(migrations.collect()).run(&self.writer).await {
            Err(MigrateError::VersionMissing(_)) => bail!("a newer Rondo wrote it; upgrade this one"),
            migrated => Ok(migrated?),
        }
    }
}

/// Whether an error only means that this process cannot reach the store, or no longer speaks for its run.
pub fn is_cut_off(error: &anyhow::Error) -> bool {
    // An I/O error leaves what it wraps out of its chain.
    let wrapped = error.chain().filter_map(|cause| Some(cause.downcast_ref::<io::Error>()?.get_ref()? as &dyn Error));
    error.chain().chain(wrapped).any(|cause| match cause.downcast_ref::<sqlx::Error>() {
        Some(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
        // A full disk, a lost connection, a shutdown, too many connections, and the end of an idle transaction.
        Some(sqlx::Error::Database(refusal)) => refusal.code().is_some_and(|code| {
            code == SQLITE_FULL
                || code.len() == 5
                    && ["08", "57P", "53100", "53300", "25P03"].iter().any(|class| code.starts_with(class))
        }),
        _ => {
            cause.is::<Superseded>()
                || matches!(
                    cause.downcast_ref(),
                    Some(Generic { .. } | PermissionDenied { .. } | Unauthenticated { .. })
                )
        }
    })
}

fn sqlite_url(path: &Path, mode: &str) -> Result<String> {
    let file = Url::from_file_path(path).ok().context("the database's path must be absolute")?;
    Ok(format!("sqlite://{}?mode={mode}", file.path()))
}

fn pool_options(size: u32, settings: &'static str, patience: Duration) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    let options = AnyPoolOptions::new().max_connections(size).acquire_timeout(patience);
    options.after_connect(move |connection, _| Box::pin(async move { connection.execute(settings).await.map(drop) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn sqlite_is_fully_synced_and_a_newer_database_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rondo.db");
        let cipher = Cipher::from_file(&folder.path().join("key")).unwrap();
        let store = Store::sqlite(&path, cipher.clone()).await.unwrap();
        let settings = sqlx::query_as("SELECT journal_mode, synchronous FROM pragma_journal_mode, pragma_synchronous");
        assert_eq!(settings.fetch_one(&store.writer).await.ok(), Some(("wal".to_owned(), 2_i64)));

        let from_the_future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                               VALUES (9999, '', TRUE, x'00', 0)";
        store.writer.execute(from_the_future).await.unwrap();
        let refusal = Store::sqlite(&path, cipher).await.err().unwrap();
        assert_eq!(refusal.root_cause().to_string(), "a newer Rondo wrote it; upgrade this one");
    }

    #[test]
    fn an_upload_to_a_bucket_that_is_down_is_cut_off() {
        let down = object_store::Error::Generic { store: "S3", source: "refused".into() };
        assert_eq!(
            [io::Error::from(down), io::Error::other("full")].map(|error| is_cut_off(&error.into())),
            [true, false]
        );
    }
}
