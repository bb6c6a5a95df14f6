//! A data folder, a database and a clock, which any number of applications can share as processes would.

use std::path::Path;

use rondo_app::{App, DataFolder, Options, Settings, Storage};
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;

use crate::{clock::TestClock, postgres::Postgres};

/// A folder in memory, where SQLite's synced commits cost nothing.
const IN_MEMORY: &str = "/dev/shm";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

/// Dropping it removes everything that it holds.
pub struct Installation {
    pub clock: TestClock,
    folder: TempDir,
    postgres: Option<Postgres>,
}

impl Installation {
    /// Makes an empty installation. The folder's name holds characters that have a meaning in a URL.
    pub fn new(database: Database) -> Self {
        let mut builder = tempfile::Builder::new();
        builder.prefix("odd name?#%41é ");
        let folder = builder.tempdir_in(IN_MEMORY).or_else(|_| builder.tempdir());
        Self {
            clock: TestClock::default(),
            folder: folder.expect("the temporary folder should be writable"),
            postgres: (database == Database::Postgres).then(Postgres::start),
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Gives the options of a server with two slots and a queue of five, whose disk is never low and which has no
    /// model key.
    pub fn options(&self) -> Options {
        let storage = match &self.postgres {
            Some(postgres) => Storage::Shared { database: postgres.database(), bucket: None },
            None => Storage::Embedded,
        };
        let settings = Settings { capacity: 2, queue: 5, least_free_disk: 0, ..Settings::default() };
        Options { storage, settings, clock: self.clock.clone().into(), ..Options::default() }
    }

    /// Runs SQL behind the application's back, and gives the number of rows that it has changed.
    pub async fn execute(&self, sql: &str) -> u64 {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        let changed = match &self.postgres {
            Some(postgres) => {
                let mut connection = PgConnection::connect(postgres.url.as_str()).await.expect("it should connect");
                sql.execute(&mut connection).await.map(|done| done.rows_affected())
            }
            None => {
                let file = SqliteConnectOptions::new().filename(DataFolder(self.folder().to_owned()).database());
                let mut connection = SqliteConnection::connect_with(&file).await.expect("it should open");
                sql.execute(&mut connection).await.map(|done| done.rows_affected())
            }
        };
        changed.expect("the SQL should run")
    }

    pub async fn open(&self, options: Options) -> App {
        App::open(self.folder(), options).await.expect("the application should open")
    }
}
