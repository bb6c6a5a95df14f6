//! Paging and tabs, both of which are chosen by the query of a page's address.

use std::{fmt::Display, str::FromStr};

use maud::{Markup, html};
use rondo_core::{
    page::{Listing, Page},
    text::in_url,
};
use uuid::Uuid;

use super::visitor::Visitor;

const ROWS_PER_PAGE: u16 = 25;
impl Visitor {
    /// Gives the page of a list that the query asks for, where the ids are UUIDs.
    pub(crate) fn paging(&self) -> Page {
        self.paging_by::<Uuid>()
    }

    /// Gives the page of a list that the query asks for. An `after` that is not an `Id` is ignored.
    pub(crate) fn paging_by<Id: FromStr + Display>(&self) -> Page {
        Page {
            limit: ROWS_PER_PAGE,
            starting_after: self.query.get("after").parse::<Id>().ok().map(|id| id.to_string()),
        }
    }

    /// Renders the links to the newest and to older items. `kept_params` names the query parameters that choose the
    /// list, which the links keep.
    pub(crate) fn pager<T>(&self, listing: &Listing<T>, kept_params: &[&str], id: impl Fn(&T) -> String) -> Markup {
        let query: String = kept_params
            .iter()
            .filter_map(|name| Some(format!("{name}={}&", in_url(&self.query.non_empty(name)?))))
            .collect();
        let older = listing.items.last().filter(|_| listing.has_more).map(id);
        html! {
            nav.pager aria-label="Pages" {
                @if self.query.non_empty("after").is_some() { a.button href={ (self.path) "?" (query) } { "Newest" } }
                @if let Some(id) = older { a.button href={ (self.path) "?" (query) "after=" (id) } { "Older" } }
            }
        }
    }

    /// Renders tabs that the query parameter `name` chooses between. Each tab is a value and a label, and the default
    /// tab has the empty value.
    pub(crate) fn tabs(&self, name: &str, tabs: &[(&str, &str)]) -> Markup {
        html! {
            nav.tabs aria-label="Views" {
                @for (word, label) in tabs {
                    a href={ (self.path) @if !word.is_empty() { "?" (name) "=" (word) } }
                        aria-current=[(self.query.get(name) == *word).then_some("page")] { (label) }
                }
            }
        }
    }
}
