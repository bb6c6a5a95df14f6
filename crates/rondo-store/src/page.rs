//! Lists, newest first. Ids sort by time, so a page is found by an index however deep it lies.

use anyhow::Result;
use sqlx::{
    Any, AnyPool,
    any::{AnyArguments, AnyRow},
    query::Query,
};
use uuid::Uuid;

#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub limit: u16,
    pub starting_after: Option<Uuid>,
}

#[derive(Debug)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub has_more: bool,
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
        let below = self.starting_after.unwrap_or(Uuid::max()).to_string();
        let rows = query.bind(below).bind(i64::from(self.limit) + 1).fetch_all(db).await?;
        let items: Vec<T> = rows.iter().take(self.limit.into()).map(read).collect::<Result<_>>()?;
        Ok(Listing { has_more: rows.len() > items.len(), items })
    }
}
