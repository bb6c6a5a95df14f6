//! Statements with typed parameters and typed results.
//!
//! This is the only file that runs the areas' statements through sqlx. It does so in boxed futures, so that the drivers'
//! generic code is compiled once, and not again in each crate that awaits a query.

use std::borrow::Cow;

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use rondo_core::page::{Counted, Listing, Page};
use sqlx::{AssertSqlSafe, Database, Encode, Type, any::AnyRow, query::Query};

use super::{
    columns::{Cell, FromRow, ToCell},
    conn::{Conn, Tx},
    error::Result,
    pool::{Link, Pool},
};

/// This text sorts after every id, in any collation.
const ABOVE_ALL_IDS: &str = "z";

/// A list of what is due has at most this many rows of one project, so that no project crowds out another.
pub const DUE_PER_PROJECT: u64 = 64;

/// Makes a statement of its text and its parameters, which the text calls `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::db::sql::Sql::new($text)$(.bind(&$value))*
    };
}
pub(crate) use sql;

/// Evaluates `body` with whichever kind of executor a [`Conn`] holds.
macro_rules! with_executor {
    ($db:expr, |$executor:ident| $body:expr) => {
        match &mut $db.link {
            Link::Pool(Pool::Sqlite(pool)) => {
                let $executor = &*pool;
                $body
            }
            Link::Pool(Pool::Postgres(pool)) => {
                let $executor = &*pool;
                $body
            }
            Link::SqliteTransaction(transaction) => {
                let $executor = &mut **transaction;
                $body
            }
            Link::PostgresTransaction(transaction) => {
                let $executor = &mut **transaction;
                $body
            }
        }
    };
}

#[must_use]
pub(crate) struct Sql {
    text: Cow<'static, str>,
    values: Vec<Result<Cell>>,
}

impl Sql {
    /// The text must hold nothing that a user has written. Values go through `bind`.
    pub(crate) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    pub(crate) fn bind(mut self, value: &(impl ToCell + ?Sized)) -> Self {
        self.values.push(value.to_cell());
        self
    }

    /// Adds to the end of the text.
    pub(crate) fn push(&mut self, more: &str) {
        self.text = format!("{} {more}", self.text).into();
    }

    /// Binds one more value, and gives the name by which the text is to call it.
    pub(crate) fn parameter(&mut self, value: &(impl ToCell + ?Sized)) -> String {
        self.values.push(value.to_cell());
        format!("${}", self.values.len())
    }

    pub(crate) async fn all<T: FromRow>(self, db: &mut Conn) -> Result<Vec<T>> {
        self.rows(db).await?.iter().map(T::from_row).collect()
    }

    /// Reads the rows that can be read, and logs the others. It is for work that one bad row must not hold up.
    pub(crate) async fn all_readable<T: FromRow>(self, db: &mut Conn) -> Result<Vec<T>> {
        let read = |row: &AnyRow| {
            T::from_row(row).inspect_err(|error| tracing::error!("a row is passed over: {error:#}")).ok()
        };
        Ok(self.rows(db).await?.iter().filter_map(read).collect())
    }

    pub(crate) async fn optional<T: FromRow>(self, db: &mut Conn) -> Result<Option<T>> {
        self.first_row(db).await?.as_ref().map(T::from_row).transpose()
    }

    pub(crate) async fn one<T: FromRow>(self, db: &mut Conn) -> Result<T> {
        Ok(self.optional(db).await?.context("a row is missing")?)
    }

    pub(crate) async fn exists(self, db: &mut Conn) -> Result<bool> {
        Ok(self.first_row(db).await?.is_some())
    }

    pub(crate) async fn run(self, tx: &mut Tx) -> Result<()> {
        self.changed_rows(tx).await.map(drop)
    }

    /// Joins this write with the one that `next` makes, which must select from the table `written`. That has a row only
    /// if this write has changed one. Gives what the second returns.
    ///
    /// PostgreSQL gets both as one statement, so outside a transaction it holds no lock while a reply travels.
    pub(crate) async fn then<T: FromRow>(self, tx: &mut Tx, next: impl FnOnce(&mut Self) -> String) -> Result<Vec<T>> {
        let mut joined = match tx.is_shared {
            true => Self { text: format!("WITH written AS ({} RETURNING 1)", self.text).into(), ..self },
            false => match self.changed_rows(tx).await? {
                0 => return Ok(Vec::new()),
                _ => Self::new("WITH written AS (SELECT 1)"),
            },
        };
        let next = next(&mut joined);
        Self { text: format!("{} {next}", joined.text).into(), ..joined }.all(tx).await
    }

    /// Reads one page of a query that ends in its conditions. `id` is the column that it is sorted by. Ids sort by
    /// time, so an index finds the page however deep it lies.
    pub(crate) async fn page<T: FromRow>(mut self, db: &mut Conn, id: &str, page: &Page) -> Result<Listing<T>> {
        let below = self.values.len() + 1;
        self.text = format!("{} AND {id} < ${below} ORDER BY {id} DESC LIMIT ${}", self.text, below + 1).into();
        let limit = u64::from(page.limit);
        let rows =
            self.bind(page.starting_after.as_deref().unwrap_or(ABOVE_ALL_IDS)).bind(&(limit + 1)).rows(db).await?;
        let items: Vec<T> = rows.iter().take(page.limit.into()).map(T::from_row).collect::<Result<_>>()?;
        Ok(Listing { has_more: rows.len() > items.len(), items })
    }

    /// Reads one page by `id`, and counts the rows of all pages.
    pub(crate) async fn counted_page<T: FromRow>(self, db: &mut Conn, page: &Page) -> Result<Counted<T>> {
        let cells = self.values.into_iter().collect::<Result<Vec<_>>>()?;
        let with_cells = |text| Self { text, values: cells.iter().cloned().map(Ok).collect() };
        let total = with_cells(format!("SELECT COUNT(*) FROM ({}) AS matching", self.text).into()).one(db).await?;
        Ok(Counted { page: with_cells(self.text).page(db, "id", page).await?, total })
    }

    pub(crate) fn changed_rows(self, tx: &mut Tx) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move {
            let changed = with_executor!(tx, |executor| self.into_query()?.execute(executor).await?.rows_affected());
            tx.has_written |= changed > 0;
            Ok(changed)
        })
    }

    /// Reads rows as they come, for results that are too large to hold at once.
    pub(crate) fn stream(self, db: &mut Conn) -> Result<BoxStream<'_, Result<AnyRow>>> {
        db.has_written |= self.may_write();
        Ok(with_executor!(db, |executor| {
            self.into_query()?.fetch(executor).map(|row| Ok(AnyRow::try_from(&row?)?)).boxed()
        }))
    }

    fn rows(self, db: &mut Conn) -> BoxFuture<'_, Result<Vec<AnyRow>>> {
        Box::pin(async move { self.stream(db)?.try_collect().await })
    }

    fn first_row(self, db: &mut Conn) -> BoxFuture<'_, Result<Option<AnyRow>>> {
        db.has_written |= self.may_write();
        Box::pin(async move {
            with_executor!(db, |executor| {
                Ok(self.into_query()?.fetch_optional(executor).await?.as_ref().map(AnyRow::try_from).transpose()?)
            })
        })
    }

    fn may_write(&self) -> bool {
        !self.text.starts_with("SELECT")
    }

    fn into_query<Db: Database>(self) -> Result<Query<'static, Db, Db::Arguments>>
    where
        Option<String>: for<'q> Encode<'q, Db> + Type<Db>,
        Option<i64>: for<'q> Encode<'q, Db> + Type<Db>,
    {
        let query = match self.text {
            Cow::Borrowed(text) => sqlx::query(text),
            Cow::Owned(text) => sqlx::query(AssertSqlSafe(text)),
        };
        self.values.into_iter().try_fold(query, |query, value| {
            Ok(match value? {
                Cell::Text(text) => query.bind(text),
                Cell::Integer(number) => query.bind(number),
            })
        })
    }
}

/// Makes a pattern for `LIKE … ESCAPE '\'` that matches whatever holds the text. With no text, it matches everything.
pub(crate) fn containing(text: Option<&str>) -> String {
    format!("%{}%", text.unwrap_or_default().replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}

/// Wraps a query, which must give `project_id`, so that it gives each project's first rows by `order`.
pub(crate) fn first_of_each_project(query: &str, order: &str) -> String {
    format!(
        "SELECT * FROM (
             SELECT due.*, ROW_NUMBER() OVER (PARTITION BY project_id ORDER BY {order}) AS place FROM ({query}) AS due
         ) AS placed WHERE place <= {DUE_PER_PROJECT} ORDER BY place"
    )
}
