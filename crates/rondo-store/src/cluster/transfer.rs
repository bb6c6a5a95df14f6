//! Copies a SQLite database into PostgreSQL: in one transaction, which commits only if every row reads back the same.

use anyhow::Context;
use futures_util::TryStreamExt;
use rondo_core::problem::Problem;
use sha2::{Digest, Sha256};
use sqlx::{Column, Row, ValueRef, any::AnyRow};

use super::installation;
use crate::{
    Conn, Result, Scope, Store, Tx,
    blobs::Blobs,
    db::sql::{Sql, sql},
};

/// The number is small, because a row can hold megabytes.
const ROWS_AT_ONCE: usize = 50;

enum Cell {
    Null,
    Integer(i64),
    Text(String),
}

/// The count and the digest of a table's rows, which do not depend on their order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    digest: u128,
}

pub async fn check_empty(db: &mut Conn) -> Result<()> {
    match installation::exists(db).await? {
        true => Err(Problem::new("Rondo has used that database already", "give an empty one").into()),
        false => Ok(()),
    }
}

/// Copies every row, and gives their number. `blobs` are the target's.
pub async fn copy(source: &Store, target: &Store, blobs: &Blobs) -> Result<u64> {
    // The lock on the source keeps a foreground run from changing it meanwhile.
    let mut from = source.write(Scope::Installation).await?;
    let mut to = target.write(Scope::Installation).await?;
    sql!("SET LOCAL idle_in_transaction_session_timeout = 0").run(&mut to).await?;
    check_empty(&mut to).await?;
    // Tables are copied in the order in which they were made, so each comes after those that it refers to.
    let tables = sql!("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sql%' ORDER BY rowid");
    let mut rows = 0;
    for table in tables.all::<String>(&mut from).await? {
        let written = copy_table(&mut from, &mut to, &table).await.with_context(|| format!("cannot copy {table}"))?;
        let is_same = written == checksum(&mut to, &table).await?;
        is_same.then_some(()).with_context(|| format!("the copy of {table} differs from the original"))?;
        rows += written.rows;
    }
    installation::found(&mut to, &installation::mark_blobs(blobs).await?).await?;
    to.commit().await.map(|()| rows)
}

async fn copy_table(from: &mut Conn, to: &mut Tx, table: &str) -> Result<Checksum> {
    let mut batches = sql!(format!("SELECT * FROM {table}")).stream(from)?.try_chunks(ROWS_AT_ONCE);
    let mut checksum = Checksum::default();
    while let Some(batch) = batches.try_next().await.map_err(|partial| partial.1)? {
        let mut tuples = Vec::new();
        let mut values = Vec::new();
        for row in &batch {
            let cells = cells(row)?;
            checksum.add(&cells);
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
        let insert = sql!(format!("INSERT INTO {table} VALUES {}", tuples.join(", ")));
        values.iter().fold(insert, Sql::bind).run(to).await?;
    }
    Ok(checksum)
}

async fn checksum(db: &mut Conn, table: &str) -> Result<Checksum> {
    let mut rows = sql!(format!("SELECT * FROM {table}")).stream(db)?;
    let mut checksum = Checksum::default();
    while let Some(row) = rows.try_next().await? {
        checksum.add(&cells(&row)?);
    }
    Ok(checksum)
}

fn cells(row: &AnyRow) -> Result<Vec<Cell>> {
    let cell = |index: usize| match row.try_get_raw(index)?.is_null() {
        true => Ok(Cell::Null),
        false => Ok(row.try_get(index).map(Cell::Integer).or_else(|_| row.try_get(index).map(Cell::Text))?),
    };
    row.columns().iter().map(|column| cell(column.ordinal())).collect()
}

impl Checksum {
    fn add(&mut self, cells: &[Cell]) {
        let digest = cells.iter().fold(Sha256::new(), |digest, cell| match cell {
            Cell::Null => digest.chain_update("null"),
            Cell::Integer(number) => digest.chain_update(format!("integer {number};")),
            Cell::Text(text) => digest.chain_update(format!("text {};", text.len())).chain_update(text),
        });
        let number = digest.finalize().iter().fold(0, |number: u128, byte| number << 8 | u128::from(*byte));
        self.rows += 1;
        self.digest = self.digest.wrapping_add(number);
    }
}
