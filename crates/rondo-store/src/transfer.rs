//! Copies a SQLite database into PostgreSQL: in one transaction, which commits only if every row reads back the same.

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use rondo_core::{
    ids::{LoopId, RunId},
    problem::Problem,
};
use sha2::{Digest, Sha256};
use sqlx::{AnyConnection, AssertSqlSafe, Column, Executor, Row, ValueRef, any::AnyRow};

use crate::{Blobs, Store, columns::Columns, installation};

/// Small, because a row can hold megabytes.
const ROWS_AT_ONCE: usize = 50;

enum Cell {
    Null,
    Integer(i64),
    Text(String),
}

/// Of a table's rows in any order.
#[derive(Default, PartialEq)]
struct Tally {
    rows: u64,
    digest: u128,
}

impl Store {
    pub async fn check_empty(&self) -> Result<()> {
        check_empty(&mut *self.reader.acquire().await?).await
    }

    /// The served runs that have not finished.
    pub async fn runs_under_way(&self) -> Result<Vec<RunId>> {
        let query =
            sqlx::query("SELECT id FROM runs WHERE project_id <> 0 AND (status = 'running' OR awaits IS NOT NULL)");
        query.fetch_all(&self.reader).await?.iter().map(|row| row.parsed("id")).collect()
    }

    pub async fn loops_that_carry(&self) -> Result<Vec<LoopId>> {
        let query = sqlx::query(r#"SELECT id FROM loops WHERE project_id <> 0 AND state LIKE '%"kept":{%'"#);
        query.fetch_all(&self.reader).await?.iter().map(|row| row.parsed("id")).collect()
    }

    /// Makes whichever worker takes the run up start from its checkpoint.
    pub async fn disown_workspace(&self, run: RunId) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET held_by = '', built_in = 0 WHERE id = $1");
        self.write_alone(update.bind(run.to_string())).await
    }

    /// Gives the number of rows. `blobs` are the target's.
    pub async fn copy_into(&self, target: &Store, blobs: &Blobs) -> Result<u64> {
        // Its turn to write keeps a foreground run from changing the source meanwhile.
        let mut from = self.write().await?;
        let mut to = target.write().await?;
        let mut rows = 0;
        to.execute("SET LOCAL idle_in_transaction_session_timeout = 0").await?;
        check_empty(&mut to).await?;
        // In the order of their making, so that each comes after those that it refers to.
        let tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sql%' ORDER BY rowid";
        for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut *from).await? {
            let written =
                copy_table(&mut from, &mut to, &table).await.with_context(|| format!("cannot copy {table}"))?;
            ensure!(written == tally(&mut to, &table).await?, "the copy of {table} differs from the original");
            rows += written.rows;
        }
        target.found(&mut to, &installation::mark(blobs).await?).await?;
        to.commit().await?;
        Ok(rows)
    }
}

async fn check_empty(db: &mut AnyConnection) -> Result<()> {
    let is_used = sqlx::query("SELECT id FROM installation").fetch_optional(db).await?.is_some();
    ensure!(!is_used, Problem::new("Rondo has used that database already", "give an empty one"));
    Ok(())
}

async fn copy_table(from: &mut AnyConnection, to: &mut AnyConnection, table: &str) -> Result<Tally> {
    let mut batches = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(from).try_chunks(ROWS_AT_ONCE);
    let mut tally = Tally::default();
    while let Some(batch) = batches.try_next().await? {
        let mut tuples = Vec::new();
        let mut values = Vec::new();
        for row in &batch {
            let cells = cells(row)?;
            tally.add(&cells);
            let terms = cells.into_iter().map(|cell| match cell {
                Cell::Null => "NULL".to_owned(),
                Cell::Integer(number) => number.to_string(),
                Cell::Text(text) => {
                    values.push(text);
                    format!("${}", values.len())
                }
            });
            tuples.push(format!("({})", terms.collect::<Vec<_>>().join(", ")));
        }
        let insert = sqlx::query(AssertSqlSafe(format!("INSERT INTO {table} VALUES {}", tuples.join(", "))));
        values.into_iter().fold(insert.persistent(false), |insert, value| insert.bind(value)).execute(&mut *to).await?;
    }
    Ok(tally)
}

async fn tally(db: &mut AnyConnection, table: &str) -> Result<Tally> {
    let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(db);
    let mut tally = Tally::default();
    while let Some(row) = rows.try_next().await? {
        tally.add(&cells(&row)?);
    }
    Ok(tally)
}

fn cells(row: &AnyRow) -> Result<Vec<Cell>> {
    let cell = |index: usize| match row.try_get_raw(index)?.is_null() {
        true => Ok(Cell::Null),
        false => Ok(row.try_get(index).map(Cell::Integer).or_else(|_| row.try_get(index).map(Cell::Text))?),
    };
    row.columns().iter().map(|column| cell(column.ordinal())).collect()
}

impl Tally {
    fn add(&mut self, cells: &[Cell]) {
        let digest = cells.iter().fold(Sha256::new(), |digest, cell| match cell {
            Cell::Null => digest.chain_update("null"),
            Cell::Integer(number) => digest.chain_update(format!("integer {number};")),
            Cell::Text(text) => digest.chain_update(format!("text {};", text.len())).chain_update(text),
        });
        let number = digest.finalize().iter().fold(0, |number: u128, byte| number << 8 | u128::from(*byte));
        self.rows = self.rows + 1;
        self.digest = self.digest.wrapping_add(number);
    }
}
