//! The first page, which answers three questions: what needs me, what is ready to review, and what did it cost.

mod needs;
mod ready;
mod spend;

use maud::{Markup, html};
use rondo_app::{
    loops,
    runs::{
        search::{self, Direction, Query, Show},
        totals,
    },
};
use rondo_core::{ids::RunId, outcome::Outcome, run::RunStatus};

pub(crate) use self::ready::pull_requests;
use super::start;
use crate::web::shared::{layout::Refresh, period::Period, response::PageResult, visitor::Visitor};

/// Each kind of thing has this many rows, and then a link to the rest.
const ROWS: u16 = 8;
/// Counting stops here.
const MOST_COUNTED: u16 = 99;

/// What the sections of the page have in common.
struct Review<'a> {
    visitor: &'a Visitor,
    period: Period,
    since: jiff::Timestamp,
}

/// A section, and the number of things in it.
#[derive(Default)]
struct Section {
    rows: Vec<Markup>,
    count: usize,
    /// Whether there are more than were counted.
    has_more: bool,
}

pub(crate) async fn show(visitor: Visitor) -> PageResult {
    if !loops::has_any(&visitor.app, &visitor.caller).await? {
        return start::show(visitor).await;
    }
    let period = Period::asked_for(&visitor).unwrap_or(Period::Day);
    let review = Review { visitor: &visitor, period, since: period.start(&visitor)? };
    let needs = needs::section(&review).await?;
    let ready = ready::section(&review).await?;
    let totals = totals::since(&visitor.app, &visitor.caller, review.since).await?;
    let first = review.find(Show::ToReview, 1).await?.ids.pop();
    let running = review.find(Show::Unfinished(RunStatus::Running), MOST_COUNTED).await?.ids.len();
    let has_had_a_result = start::has_ended_as(&visitor, Outcome::Verified).await?
        || start::has_ended_as(&visitor, Outcome::Unverified).await?;
    let body = html! {
        header.heading {
            div {
                h1 { "Review" }
                p.quiet {
                    "Since " (visitor.local(review.since, "%A %-d %B, %R")) " (" (visitor.zone_name()) ")"
                    @if running > 0 { " · " a.live href="/runs?show=running" { (running) " running now" } }
                }
            }
            .actions {
                nav.segments aria-label="Period" { @for choice in Period::ALL {
                    a href=(visitor.here_with("period", choice.word())) data-in-place
                        aria-current=[(choice == period).then_some("true")] { (choice.label()) }
                } }
                @if let Some(first) = first { a.button.primary href=(review.address_of(first)) data-key="s" { "Start review" } }
            }
        }
        @if !has_had_a_result {
            p #first-steps .note {
                "No run has had a result yet. " a href="/start" { "Go on with the first steps" } "."
            }
        }
        .tiles {
            a.card href="#needs" data-word=[(needs.count > 0).then_some("attention")] {
                span { "Needs you" } b { (needs.counted()) }
            }
            a.card href="#ready" data-word=[(ready.count > 0).then_some("verified")] {
                span { "Ready to review" } b { (ready.counted()) }
            }
            a.card href="#cost" { span { "Spent" } b { (totals.cost.known_usd()) } (spend::besides(totals.cost)) }
        }
        .columns {
            .stack {
                section #needs { h2 { "Needs you" } (needs.list("Nothing needs you.")) }
                section #ready { h2 { "Ready to review" } (ready.list("Nothing is waiting for a review.")) }
            }
            (spend::section(&review, &totals).await?)
        }
    };
    visitor.page("Review", Refresh::Often, body).await
}

impl Review<'_> {
    async fn find(&self, show: Show, limit: u16) -> anyhow::Result<search::Found> {
        let query = Query { show, since: Some(self.since), ..Query::default() };
        Ok(search::find(&self.visitor.app, &self.visitor.caller, query, None, Direction::Older, limit).await?)
    }

    /// Gives the address of a run's page, from which the keyboard leads to all else that is still to review.
    fn address_of(&self, run: RunId) -> String {
        format!("/runs/{run}?show=review&period={}", self.period.word())
    }

    fn list_of(&self, show: &str) -> String {
        format!("/runs?show={show}&period={}", self.period.word())
    }

    /// Adds the first runs of one kind, and a link to them all if there are more. `word` names the kind in an address.
    async fn add_runs(&self, section: &mut Section, show: Show, word: &str, all: &str) -> anyhow::Result<()> {
        let search::Found { ids, next } = self.find(show, MOST_COUNTED).await?;
        for listed in search::all_listed(&self.visitor.app, &ids[..ids.len().min(ROWS.into())]).await? {
            section.rows.push(super::runs::row::show(self.visitor, &listed, &self.address_of(listed.run.id), html! {}));
        }
        section.count(ids.len(), next.is_some(), &self.list_of(word), all);
        Ok(())
    }
}

impl Section {
    /// Counts things of one kind, and leads to their own list if the section has no room for them all.
    fn count(&mut self, count: usize, has_more: bool, address: &str, label: &str) {
        self.count += count;
        self.has_more |= has_more;
        if count > ROWS.into() || has_more {
            self.rows.push(html! { li.more { a href=(address) { (label) } } });
        }
    }

    fn counted(&self) -> String {
        format!("{}{}", self.count, if self.has_more { "+" } else { "" })
    }

    fn list(&self, when_empty: &str) -> Markup {
        html! { ul.card.flush.rows { @for row in &self.rows { (row) } @if self.rows.is_empty() { li.none { (when_empty) } } } }
    }
}
