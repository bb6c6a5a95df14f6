//! The runs of all loops, with filters and a search.

use maud::html;
use rondo_app::{
    loops,
    runs::search::{self, Direction},
};

use super::{filter, row};
use crate::web::shared::{
    components::{empty_state, heading},
    layout::Refresh,
    navigation::ROWS_PER_PAGE,
    period::Period,
    response::PageResult,
    visitor::Visitor,
};

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let Visitor { app, caller, query, .. } = &visitor;
    let filter = filter::of(&visitor)?;
    let found =
        search::find(app, caller, filter, query.get("after").parse().ok(), Direction::Older, ROWS_PER_PAGE).await?;
    let runs = search::all_listed(app, &found.ids).await?;
    let only_loop = match filter.loop_id {
        Some(id) => Some(loops::find(app, caller, id).await?),
        None => None,
    };
    let next = found.next.map(|id| id.to_string());
    let address_of = |id| filter::carried_to(&visitor, &format!("/runs/{id}"));
    let start = html! {
        @if let Some(first) = found.ids.first() {
            a.button href=(address_of(*first)) data-key="s" { "Go through them" }
        }
    };
    let body = html! {
        (heading("Runs", "What every loop has done, beginning with the latest.", start))
        form.filters role="search" data-filters {
            input type="search" name="q" value=(query.get("q")) placeholder="Search loops and summaries"
                aria-label="Search runs" data-key="/";
            select name="show" aria-label="Show" {
                @for (word, label, _) in filter::CHOICES { option value=(word) selected[word == query.get("show")] { (label) } }
            }
            select name="period" aria-label="Period" {
                option value="" { "Any time" }
                @for period in Period::ALL {
                    option value=(period.word()) selected[period.word() == query.get("period")] { (period.label()) }
                }
            }
            @if let Some(loop_) = &only_loop {
                input type="hidden" name="loop" value=(loop_.id);
                a.button href=(visitor.here_with("loop", "")) title="Show the runs of all loops" {
                    span.clamp { bdi { (loop_.definition.label()) } } " ×"
                }
            }
            noscript { button { "Filter" } }
        }
        @match (runs.is_empty(), &next) {
            (false, _) => {
                ul.card.flush.rows {
                    @for listed in &runs { (row::show(&visitor, listed, &address_of(listed.run.id), html! {})) }
                }
                (visitor.pager_to(next))
            }
            (true, Some(next)) => (empty_state("None among the latest runs", html! {
                a href=(visitor.here_with("after", next)) data-in-place data-follow-at-once { "Search older runs" }
            })),
            (true, None) if visitor.address.contains('?') => (empty_state("No run matches", html! { a href="/runs" { "Show all runs" } })),
            (true, None) => (empty_state("No runs yet", html! { "They are listed here as soon as " a href="/loops" { "a loop" } " has been fired." })),
        }
    };
    visitor.page("Runs", if filter.text.is_empty() { Refresh::Often } else { Refresh::Seldom }, body).await
}
