//! What the sections of the first page have in common: their period, and their lists of limited length.

use maud::{Markup, html};
use rondo_app::runs::search::{self, Direction, Query, Show};
use rondo_core::ids::RunId;

use crate::web::{
    pages::runs::row,
    shared::{period::Period, visitor::Visitor},
};

/// Each kind of thing has this many rows, and then a link to the rest.
pub(super) const ROWS: u16 = 8;
/// Counting stops here.
pub(super) const MOST_COUNTED: u16 = 99;

/// What the sections of the page have in common.
pub(super) struct Review<'a> {
    pub(super) visitor: &'a Visitor,
    pub(super) period: Period,
    pub(super) since: jiff::Timestamp,
}

/// A section, and the number of things in it.
#[derive(Default)]
pub(super) struct Section {
    pub(super) rows: Vec<Markup>,
    pub(super) count: usize,
    /// Whether there are more than were counted.
    has_more: bool,
}

impl Review<'_> {
    pub(super) async fn find(&self, show: Show, limit: u16) -> anyhow::Result<search::Found> {
        let query = Query { show, since: Some(self.since), ..Query::default() };
        Ok(search::find(&self.visitor.app, &self.visitor.caller, query, None, Direction::Older, limit).await?)
    }

    /// Gives the address of a run's page, from which the keyboard leads to all else that is still to review.
    pub(super) fn address_of(&self, run: RunId) -> String {
        format!("/runs/{run}?show=review&period={}", self.period.word())
    }

    pub(super) fn list_of(&self, show: &str) -> String {
        format!("/runs?show={show}&period={}", self.period.word())
    }

    /// Adds the first runs of one kind, and a link to them all if there are more. `word` names the kind in an address.
    pub(super) async fn add_runs(
        &self,
        section: &mut Section,
        show: Show,
        word: &str,
        all: &str,
    ) -> anyhow::Result<()> {
        let search::Found { ids, next } = self.find(show, MOST_COUNTED).await?;
        for listed in search::all_listed(&self.visitor.app, &ids[..ids.len().min(ROWS.into())]).await? {
            section.rows.push(row::show(self.visitor, &listed, &self.address_of(listed.run.id), html! {}));
        }
        section.count(ids.len(), next.is_some(), &self.list_of(word), all);
        Ok(())
    }
}

impl Section {
    /// Counts things of one kind, and leads to their own list if the section has no room for them all.
    pub(super) fn count(&mut self, count: usize, has_more: bool, address: &str, label: &str) {
        self.count += count;
        self.has_more |= has_more;
        if count > ROWS.into() || has_more {
            self.rows.push(html! { li.more { a href=(address) { (label) } } });
        }
    }

    pub(super) fn counted(&self) -> String {
        format!("{}{}", self.count, if self.has_more { "+" } else { "" })
    }

    pub(super) fn list(&self, when_empty: &str) -> Markup {
        html! { ul.card.flush.rows { @for row in &self.rows { (row) } @if self.rows.is_empty() { li.none { (when_empty) } } } }
    }
}
