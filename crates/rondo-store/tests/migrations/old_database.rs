//! A database at an earlier version of the schema, which a test fills and reads with plain SQL.

use rondo_store::{Cipher, Store};
use rondo_testkit::{Database, Postgres};
use serde_json::{Map, Value};
use sqlx::{
    AnyConnection, AssertSqlSafe, Column, Connection, Row, SqlStr,
    any::AnyRow,
    migrate::{Migration, MigrationType, Migrator},
};
use tempfile::TempDir;

const MIGRATIONS: [(&str, &str); 3] = [
    ("runs", include_str!("../../migrations/0001_runs.sql")),
    ("estimates", include_str!("../../migrations/0002_estimates.sql")),
    ("base checks", include_str!("../../migrations/0003_base_checks.sql")),
];

/// Makes a test on each database of each named function, which is given the schema as it was before the migration.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test(super::before(super::Database::Sqlite).await).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(super::before(super::Database::Postgres).await).await;
            }
        }
    )*};
}

pub(crate) use on_both;

pub(crate) struct OldDatabase {
    url: String,
    connection: AnyConnection,
    folder: TempDir,
    postgres: Option<Postgres>,
}

impl OldDatabase {
    /// Makes a database that has had only the first `version` migrations.
    pub(crate) async fn new(database: Database, version: usize) -> Self {
        sqlx::any::install_default_drivers();
        let folder = tempfile::tempdir().unwrap();
        let postgres = (database == Database::Postgres).then(Postgres::start);
        let url = match &postgres {
            Some(postgres) => postgres.url.to_string(),
            None => format!("sqlite://{}/rondo.db?mode=rwc", folder.path().display()),
        };
        let mut connection = AnyConnection::connect(&url).await.unwrap();
        let migrations = MIGRATIONS[..version].iter().zip(1..).map(|(&(name, sql), version)| {
            Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
        });
        Migrator::with_migrations(migrations.collect()).run(&mut connection).await.unwrap();
        Self { url, connection, folder, postgres }
    }

    /// Inserts a row from an object with a key for each column. An object or a list is stored as compact JSON, as the
    /// store writes it.
    pub(crate) async fn insert(&mut self, table: &str, row: Value) {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let literal = |value: &Value| match value {
            Value::String(text) => quoted(text),
            Value::Object(_) | Value::Array(_) => quoted(&value.to_string()),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
        };
        let row = row.as_object().unwrap();
        let columns = row.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let values = row.values().map(literal).collect::<Vec<_>>().join(", ");
        let sql = format!("INSERT INTO {table} ({columns}) VALUES ({values})");
        sqlx::query(AssertSqlSafe(sql)).execute(&mut self.connection).await.unwrap();
    }

    pub(crate) fn seal(&self, label: &str, value: &Value) -> String {
        self.cipher().seal(label, value).unwrap()
    }

    fn cipher(&self) -> Cipher {
        Cipher::from_file(&self.folder.path().join("secrets.key")).unwrap()
    }

    /// Opens the database as Rondo does, which applies the remaining migrations.
    pub(crate) async fn migrate(&mut self) {
        let cipher = self.cipher();
        let store = match &self.postgres {
            Some(postgres) => Store::postgres(postgres.database(), cipher).await,
            None => Store::sqlite(&self.folder.path().join("rondo.db"), cipher).await,
        };
        store.unwrap().close().await;
        // The earlier connection may still hold statements that were prepared for the old schema.
        self.connection = AnyConnection::connect(&self.url).await.unwrap();
    }

    /// Gives a list with an object for each row.
    pub(crate) async fn rows(&mut self, sql: &str) -> Value {
        let rows = sqlx::query(AssertSqlSafe(sql.to_owned())).fetch_all(&mut self.connection).await.unwrap();
        rows.iter().map(to_object).collect()
    }

    /// Gives an object that maps each row's first column, which must be text, to its second.
    pub(crate) async fn pairs(&mut self, sql: &str) -> Value {
        let rows = sqlx::query(AssertSqlSafe(sql.to_owned())).fetch_all(&mut self.connection).await.unwrap();
        rows.iter().map(|row| (row.get::<String, _>(0), cell(row, 1))).collect()
    }
}

fn to_object(row: &AnyRow) -> Map<String, Value> {
    row.columns().iter().map(|column| (column.name().to_owned(), cell(row, column.ordinal()))).collect()
}

fn cell(row: &AnyRow, index: usize) -> Value {
    match row.try_get::<Option<i64>, _>(index) {
        Ok(number) => number.into(),
        Err(_) => row.get::<Option<String>, _>(index).into(),
    }
}
