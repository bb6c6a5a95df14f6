//! Opens and migrates a database.

use std::{fs::File, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use sqlx::{
    Executor, SqlStr, SqlitePool,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

use super::{cipher::Cipher, error::Result, pool::Pool, postgres::Database, shared_sync::SharedSync, store::Store};

/// Only append to this list, because users' databases hold the checksums of released migrations.
const MIGRATIONS: [(&str, &str); 12] = [
    ("runs", include_str!("../../migrations/0001_runs.sql")),
    ("estimates", include_str!("../../migrations/0002_estimates.sql")),
    ("base checks", include_str!("../../migrations/0003_base_checks.sql")),
    ("plain columns", include_str!("../../migrations/0004_plain_columns.sql")),
    ("tenants", include_str!("../../migrations/0005_tenants.sql")),
    ("retention", include_str!("../../migrations/0006_retention.sql")),
    ("messages", include_str!("../../migrations/0007_messages.sql")),
    ("stages", include_str!("../../migrations/0008_stages.sql")),
    ("repositories", include_str!("../../migrations/0009_repositories.sql")),
    ("forges", include_str!("../../migrations/0010_forges.sql")),
    ("scheduling", include_str!("../../migrations/0011_scheduling.sql")),
    ("review", include_str!("../../migrations/0012_review.sql")),
];
/// Commits are synced all the same, by `SharedSync`.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";

impl Store {
    pub async fn sqlite(path: &Path, cipher: Cipher) -> Result<Self> {
        let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
        let pool = |size| Pool::Sqlite(sqlite_pool(options.clone(), size, SQLITE_SETTINGS));
        // With one writing connection, writers queue in the pool instead of sleeping in SQLite's busy handler.
        let mut store = Self { reader: pool(2), writer: pool(1), cipher, database: None, sync: None, fence: None };

        // sqlx takes no lock to migrate SQLite, and two first runs may start together.
        let lock = File::create(path.with_extension("lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        if let Err(error) = store.migrate().await {
            store.close().await;
            return Err(error.context(format!("cannot open the database {}", path.display())).into());
        }
        store.sync = Some(Arc::new(SharedSync::new(path)?));
        Ok(store)
    }

    pub async fn postgres(database: Database, cipher: Cipher) -> Result<Self> {
        database.connect().await?;
        // Reads have connections of their own, so that writes which wait for a lock hold up none.
        let pool = || database.pool(database.connections / 2).map(Pool::Postgres);
        let shown = database.shown();
        let store = Self {
            reader: pool()?,
            writer: pool()?,
            cipher,
            database: Some(Arc::new(database)),
            sync: None,
            fence: None,
        };
        store.migrate().await.with_context(|| format!("cannot open the database {shown}"))?;
        Ok(store)
    }

    /// Copies a SQLite database as it is at one moment, whoever is writing to it. It is not migrated.
    pub async fn snapshot(path: &Path, into: &Path) -> Result<()> {
        let pool = sqlite_pool(SqliteConnectOptions::new().filename(path), 1, "PRAGMA busy_timeout = 30000");
        let copied = sqlx::query("VACUUM INTO $1").bind(into.to_string_lossy().into_owned()).execute(&pool).await;
        pool.close().await;
        Ok(copied.map(drop)?)
    }

    async fn migrate(&self) -> anyhow::Result<()> {
        let migrations = MIGRATIONS.into_iter().zip(1..).map(|((name, sql), version)| {
            Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
        });
        let migrator = Migrator::with_migrations(migrations.collect());
        let migrated = match &self.writer {
            Pool::Sqlite(pool) => migrator.run(pool).await,
            Pool::Postgres(pool) => migrator.run(pool).await,
        };
        match migrated {
            Err(MigrateError::VersionMissing(_)) => bail!("a newer Rondo wrote it; upgrade this one"),
            migrated => migrated?,
        }
        super::secret_shares::share_where_named(self).await?;
        Ok(super::ids::resume(&mut self.read()).await?)
    }
}

fn sqlite_pool(options: SqliteConnectOptions, size: u32, settings: &'static str) -> SqlitePool {
    SqlitePoolOptions::new()
        .max_connections(size)
        .acquire_timeout(Duration::from_mins(1))
        .test_before_acquire(false)
        .after_connect(move |connection, _| Box::pin(async move { connection.execute(settings).await.map(drop) }))
        .connect_lazy_with(options)
}
