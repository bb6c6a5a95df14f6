//! The first page, which answers three questions: what needs me, what is ready to review, and what did it cost.

mod needs;
mod ready;
mod section;
mod spend;

use maud::html;
use rondo_app::{
    loops,
    runs::{search::Show, totals},
};
use rondo_core::{outcome::Outcome, run::RunStatus};

pub(crate) use self::ready::pull_requests;
use self::section::{MOST_COUNTED, Review};
use super::start;
use crate::web::shared::{layout::Refresh, period::Period, response::PageResult, visitor::Visitor};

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
