//! Pages a list by `limit` and `offset`, with links to the pages on both sides.

use std::collections::HashMap;

use serde_json::{Value, json};

const DEFAULT_LIMIT: u64 = 50;
const LARGEST_LIMIT: u64 = 100;

/// The part of a list that a request asks for.
pub struct OffsetPage {
    pub limit: u64,
    pub offset: u64,
    /// The URL of the list, without a query.
    url: String,
}

impl OffsetPage {
    /// Reads the query. A parameter that is not a usable number is ignored.
    pub fn read(query: &HashMap<String, String>, url: String) -> Self {
        let number = |name: &str| query.get(name)?.parse::<u32>().ok().map(u64::from);
        let limit = number("limit").filter(|limit| *limit > 0).map_or(DEFAULT_LIMIT, |limit| limit.min(LARGEST_LIMIT));
        Self { limit, offset: number("offset").unwrap_or(0), url }
    }

    /// Wraps the items of this page. `count` is the number of items on all pages.
    pub fn describe(&self, results: Vec<Value>, count: u64) -> Value {
        let Self { limit, offset, url } = self;
        let link = |offset: u64| format!("{url}?limit={limit}&offset={offset}");
        let next = (offset + limit < count).then(|| link(offset + limit));
        let previous = (*offset > 0).then(|| link(offset.saturating_sub(*limit)));
        json!({"count": count, "next": next, "previous": previous, "results": results})
    }
}
