//! Lists, newest first. Ids sort by time, so a page is found by an index however deep it lies.

use anyhow::Result;
use sqlx::{
    Any, AnyPool, AssertSqlSafe,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::columns::Columns;

/// Sorts after every id, in any collation.
const ABOVE_ALL: &str = "z";

#[derive(Clone, Debug)]
pub struct Page {
    pub limit: u16,
    pub starting_after: Option<String>,
}

#[derive(Debug)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub has_more: bool,
}

/// A page, and how many items there are on all pages.
#[derive(Debug)]
pub struct Counted<T> {
    pub page: Listing<T>,
    pub total: u64,
}

impl Page {
    pub fn first(limit: u16) -> Self {
        Self { limit, starting_after: None }
    }

    /// Takes a query whose last two parameters are the id to stay below, and the number of rows.
    pub(crate) async fn fetch<T>(
        &self,
        query: Query<'_, Any, AnyArguments>,
        db: &AnyPool,
        read: impl Fn(&AnyRow) -> Result<T>,
    ) -> Result<Listing<T>> {
        let below = self.starting_after.as_deref().unwrap_or(ABOVE_ALL).to_owned();
        let rows = query.bind(below).bind(i64::from(self.limit) + 1).fetch_all(db).await?;
        let items: Vec<T> = rows.iter().take(self.limit.into()).map(read).collect::<Result<_>>()?;
        Ok(Listing { has_more: rows.len() > items.len(), items })
    }

    /// `rows` is what follows `FROM`, and `values` are its parameters.
    pub(crate) async fn fetch_counted<T>(
        &self,
        rows: &'static str,
        values: &[String],
        db: &AnyPool,
        read: impl Fn(&AnyRow) -> Result<T>,
    ) -> Result<Counted<T>> {
        let query = |sql: String| values.iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, value| query.bind(value));
        let total = query(format!("SELECT COUNT(*) AS total FROM {rows}")).fetch_one(db).await?.count("total")?;
        let below = values.len() + 1;
        let limit = values.len() + 2;
        let listing = query(format!("SELECT * FROM {rows} AND id < ${below} ORDER BY id DESC LIMIT ${limit}"));
        Ok(Counted { page: self.fetch(listing, db, read).await?, total })
    }
}
