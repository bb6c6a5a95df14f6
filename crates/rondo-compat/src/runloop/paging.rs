//! Reads which page of a list is asked for, and says what lies beyond that page.

use std::str::FromStr;

use rondo_core::{
    identity::access::Denied,
    page::{Counted, Page},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_LIMIT: u16 = 20;
const LARGEST_LIMIT: u16 = 5000;

/// The query parameters that every list takes.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// The most items to list, from 1 to 5000. The default is 20.
    pub(super) limit: Option<u64>,
    /// The id of the last item of the page before.
    pub(super) starting_after: Option<String>,
    pub(super) include_total_count: Option<bool>,
}

// The fields that every list has besides its items. A doc comment would be copied into each list's schema.
#[derive(Serialize, JsonSchema)]
pub(super) struct PageInfo {
    has_more: bool,
    /// The number of items on all pages. It is null if `include_total_count` is false.
    total_count: Option<u64>,
}

impl Paging {
    /// Gives the page that is asked for. `Id` is the type of the listed items' ids.
    pub fn page<Id: FromStr + ToString>(&self) -> Result<Page, Denied> {
        let unknown =
            |_| Denied::invalid("starting_after", "it is not an id of this kind", "give the last id of a page");
        let after = self.starting_after.as_deref().map(str::parse::<Id>).transpose().map_err(unknown)?;
        Ok(Page { limit: self.limit(), starting_after: after.map(|id| id.to_string()) })
    }

    pub(super) fn limit(&self) -> u16 {
        self.limit.map_or(DEFAULT_LIMIT, |limit| limit.clamp(1, LARGEST_LIMIT.into()) as u16)
    }

    /// Splits a page into the views of its items and the fields that go beside them.
    pub(super) fn split<T, View: From<T>>(&self, found: Counted<T>) -> (Vec<View>, PageInfo) {
        let total_count = (self.include_total_count != Some(false)).then_some(found.total);
        let views = found.page.items.into_iter().map(View::from).collect();
        (views, PageInfo { has_more: found.page.has_more, total_count })
    }
}

#[cfg(test)]
mod tests {
    use rondo_core::ids::AgentId;

    use super::*;

    #[test]
    fn a_limit_is_brought_into_range_and_a_cursor_that_is_no_id_is_refused() {
        let limit = |limit| Paging { limit, ..Paging::default() }.limit();
        assert_eq!([None, Some(0), Some(u64::MAX)].map(limit), [20, 1, 5000]);
        assert!(Paging { starting_after: Some("next".into()), ..Paging::default() }.page::<AgentId>().is_err());
    }
}
