//! The list of findings, and the page with one finding and its observations.

use axum::extract::Path;
use maud::html;
use rondo_app::memory::findings;
use rondo_core::{
    identity::access::{Author::Person, KeyScope},
    memory::findings::{Finding, FindingEdit, FindingState},
};

use crate::{
    extract::id,
    web::shared::{
        components::{badge, empty_state, external_link, heading, heading_below, prose, run_link, table},
        form_data::FormData,
        forms::button,
        layout::Refresh,
        markdown::markdown,
        response::PageResult,
        visitor::Visitor,
        words,
    },
};

const TABS: [(&str, &str); 5] =
    [("", "All"), ("open", "Open"), ("in_progress", "In progress"), ("resolved", "Resolved"), ("ignored", "Ignored")];
const STATE_BUTTONS: [(FindingState, &str); 3] =
    [(FindingState::Resolved, "Resolve"), (FindingState::Ignored, "Ignore"), (FindingState::Open, "Reopen")];

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let state = visitor.query.get("state").parse().ok();
    let findings = findings::list(&visitor.app, Person(&visitor.caller), state, None, &visitor.paging()).await?;
    let row = |finding: &Finding| {
        let title = html! { a.title href={ "/findings/" (finding.id) } { (finding.title) } small { (finding.tags.join(", ")) } };
        [title, badge(finding.state), html! { (finding.observation_count) }, visitor.relative_time(finding.updated_at)]
    };
    let body = html! {
        (heading("Findings", "Problems that runs noticed and left for later.", html! {}))
        (visitor.tabs("state", &TABS))
        @if findings.items.is_empty() {
            (empty_state("No findings here", html! { "An agent records one when its loop asks it to note what it cannot fix." }))
        } @else {
            (table(["Finding", "State", "Times seen", "Updated"], findings.items.iter().map(row)))
            (visitor.pager(&findings, |last| last.id.to_string()))
        }
    };
    visitor.page("Findings", Refresh::Seldom, body).await
}

pub(crate) async fn show(visitor: Visitor, Path(finding): Path<String>) -> PageResult {
    let finding = findings::find(&visitor.app, Person(&visitor.caller), id(&finding, "finding")?).await?;
    let observations =
        findings::observations(&visitor.app, Person(&visitor.caller), finding.id, &visitor.paging()).await?;
    let sections = [
        ("Why it happens", &finding.analysis),
        ("What to do", &finding.recommendation),
        ("What would be better", &finding.expected_improvement),
    ];
    let rows = observations.items.iter().map(|observation| {
        [
            visitor.relative_time(observation.observed_at),
            html! { @for line in &observation.evidence { (prose(line)) } },
            observation.run_id.map(|run| run_link(run, "See the run")).unwrap_or_default(),
        ]
    });
    let actions = html! { @for (state, label) in STATE_BUTTONS.iter().filter(|(state, _)| *state != finding.state && visitor.can(KeyScope::Write)) {
        (button(&visitor.path, label).field("state", state))
    } };
    let title = html! { bdi { (finding.title) } " " (badge(finding.state)) };
    let body = html! {
        (heading_below(("/findings", "Findings"), title, html! { p.quiet { (finding.tags.join(", ")) } }, actions))
        .card {
            @for (title, text) in sections { h2 { (title) } (markdown(text)) }
            @for link in &finding.links { p { (external_link(&link.url, &link.url)) } }
        }
        section {
            h2 { "Observations" }
            (table(["When", "Evidence", "Run"], rows)) (visitor.pager(&observations, |last| last.id.to_string()))
        }
    };
    visitor.page(&finding.title, Refresh::Seldom, body).await
}

pub(crate) async fn set_state(visitor: Visitor, Path(finding): Path<String>, form: FormData) -> PageResult {
    let edit = FindingEdit { state: Some(form.parsed("state")?), ..FindingEdit::default() };
    let edited = findings::edit(&visitor.app, Person(&visitor.caller), id(&finding, "finding")?, edit).await?;
    visitor.done(
        &format!("/findings/{}", edited.id),
        format!("The finding is {}.", words::of_status(&edited.state.to_string()).to_lowercase()),
    )
}
