//! Paging and tabs, both of which are chosen by the query of a page's address.

use std::{fmt::Display, str::FromStr};

use maud::{Markup, html};
use rondo_core::page::{Listing, Page};
use url::form_urlencoded;
use uuid::Uuid;

use super::visitor::Visitor;

pub(crate) const ROWS_PER_PAGE: u16 = 25;

/// Adds parameters to the query of a path, and leaves out those that are empty.
pub(crate) fn with_query(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' }),
    }
}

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

    /// Gives this page's address with one parameter changed. That leads to the start of its list.
    pub(crate) fn here_with(&self, name: &str, value: &str) -> String {
        let query = self.address.split_once('?').unwrap_or_default().1;
        let others: Vec<_> =
            form_urlencoded::parse(query.as_bytes()).filter(|(it, _)| it != name && it != "after").collect();
        let all: Vec<(&str, &str)> =
            others.iter().map(|(name, value)| (&**name, &**value)).chain([(name, value)]).collect();
        with_query(&self.path, &all)
    }

    /// Renders the links to the newest and to older items.
    pub(crate) fn pager<T>(&self, listing: &Listing<T>, id: impl Fn(&T) -> String) -> Markup {
        self.pager_to(listing.items.last().filter(|_| listing.has_more).map(id))
    }

    pub(crate) fn pager_to(&self, older: Option<String>) -> Markup {
        let is_first = self.query.non_empty("after").is_none();
        html! { @if !is_first || older.is_some() {
            nav.pager aria-label="Pages" {
                @if !is_first { a.button href=(self.here_with("after", "")) { "Newest" } }
                @if let Some(id) = older { a.button rel="next" href=(self.here_with("after", &id)) { "Older" } }
            }
        } }
    }

    /// Renders tabs that the query parameter `name` chooses between. Each tab is a value and a label, and the default
    /// tab has the empty value.
    pub(crate) fn tabs(&self, name: &str, tabs: &[(&str, &str)]) -> Markup {
        html! {
            nav #tabs .tabs aria-label="Views" {
                @for (word, label) in tabs {
                    a href=(self.here_with(name, word)) data-in-place
                        aria-current=[(self.query.get(name) == *word).then_some("page")] { (label) }
                }
            }
        }
    }
}
