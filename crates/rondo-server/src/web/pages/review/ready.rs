//! What is ready to review: the period's patches that nobody has reviewed, and all open pull requests.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    pulls,
    runs::search::{self, ListedRun, Show},
};
use rondo_core::{
    definition::web_address, delivery::pulls::Pull, outcome::Outcome, page::Page, run::listing::Todo, text::counted,
};

use super::section::{MOST_COUNTED, ROWS, Review, Section};
use crate::web::{
    pages::runs::row,
    shared::{
        components::{badge, empty_state, heading, loop_link, size_of},
        cost,
        layout::Refresh,
        response::PageResult,
        visitor::Visitor,
    },
};

pub(super) async fn section(review: &Review<'_>) -> Result<Section> {
    let visitor @ Visitor { app, caller, .. } = review.visitor;
    let mut section = Section::default();
    review.add_runs(&mut section, Show::Todo(Todo::Result), "results", "All patches to review").await?;

    let open = pulls::list_open(app, caller, &Page::first(MOST_COUNTED)).await?;
    for pull in open.items.iter().take(ROWS.into()) {
        let Some(latest) = pull.run_ids.last() else { continue };
        section.rows.push(pull_row(visitor, pull, &search::listed(app, *latest).await?, &review.address_of(*latest)));
    }
    section.count(open.items.len(), open.has_more, "/pulls", "All open pull requests");
    Ok(section)
}

/// Lists the open pull requests of all loops.
pub(crate) async fn pull_requests(visitor: Visitor) -> PageResult {
    let open = pulls::list_open(&visitor.app, &visitor.caller, &visitor.paging()).await?;
    let mut rows = Vec::new();
    for (pull, latest) in open.items.iter().filter_map(|pull| Some((pull, *pull.run_ids.last()?))) {
        rows.push(pull_row(&visitor, pull, &search::listed(&visitor.app, latest).await?, &format!("/runs/{latest}")));
    }
    let body = html! {
        (heading("Open pull requests", "What your loops have offered, and nobody has merged or closed.", html! {}))
        @if rows.is_empty() {
            (empty_state("None is open", "They are listed here once a loop opens one."))
        } @else {
            ul.card.flush.rows { @for row in rows { (row) } }
        }
        (visitor.pager(&open, |last| last.id.to_string()))
    };
    visitor.page("Open pull requests", Refresh::Seldom, body).await
}

/// The evidence is that of the latest run that has pushed to the pull request.
fn pull_row(visitor: &Visitor, pull: &Pull, ListedRun { run, cost, .. }: &ListedRun, address: &str) -> Markup {
    let outcome = run.progress.ending.as_ref().map(|ending| ending.reason.outcome());
    html! {
        li.row id={ "pull-" (pull.id) } data-row {
            (badge(outcome.filter(|outcome| *outcome == Outcome::Verified).unwrap_or(Outcome::Unverified)))
            .what {
                a.title.clamp href=(address) { bdi { (pull.title) } }
                .meta {
                    (loop_link(run.loop_id, run.definition.label()))
                    @if let Some(number) = pull.number { span { "Pull request #" (number) } }
                    (size_of(&run.progress.work.changes))
                    (row::proof(&run.progress))
                    @if pull.rounds > 0 { span { (counted(pull.rounds, "follow-up")) } }
                    span { (cost::in_words(*cost)) }
                    (visitor.relative_time(pull.created_at))
                }
            }
            .actions { @if let Ok(url) = web_address(pull.url.as_deref().unwrap_or_default()) {
                a.button.small href=(url) target="_blank" rel="noopener noreferrer" data-key="o" { "Open pull request" }
            } }
        }
    }
}
