//! Findings, and what has been seen of each.

use axum::extract::Path;
use maud::html;
use rondo_app::memory::findings;
use rondo_core::{
    identity::access::{Author::Person, KeyScope},
    memory::findings::{Finding, FindingEdit, FindingState},
};

use super::{
    forms::{Fields, action},
    layout::{Shown, go_to},
    parts::{badge, empty, heading, outside_link, prose, run_link, table},
    session::Visitor,
};
use crate::extract::id;

const VIEWS: [(&str, &str); 5] =
    [("", "All"), ("open", "Open"), ("in_progress", "In progress"), ("resolved", "Resolved"), ("ignored", "Ignored")];
const MOVES: [(FindingState, &str); 3] =
    [(FindingState::Resolved, "Resolve"), (FindingState::Ignored, "Ignore"), (FindingState::Open, "Reopen")];

pub(super) async fn list(visitor: Visitor) -> Shown {
    let state = visitor.query.get("state").parse().ok();
    let findings = findings::list(&visitor.app, Person(&visitor.caller), state, None, &visitor.rows()).await?;
    let row = |it: &Finding| {
        let title = html! { a.title href={ "/findings/" (it.id) } { (it.title) } small { (it.tags.join(", ")) } };
        [title, badge(it.state), html! { (it.observation_count) }, visitor.when(it.updated_at)]
    };
    let body = html! {
        (heading("Findings", "Problems that runs noticed and left for later.", html! {}))
        (visitor.tabs("state", &VIEWS))
        @if findings.items.is_empty() {
            (empty("No findings here", html! { "Agents record them as they work. " a href="/loops/new" { "Create a loop" } " that asks its agent to record what it cannot fix." }))
        } @else {
            (table(["Finding", "State", "Times seen", "Updated"], findings.items.iter().map(row)))
            (visitor.pager(&findings, &["state"], |last| last.id.to_string()))
        }
    };
    visitor.page("Findings", body).await
}

pub(super) async fn show(visitor: Visitor, Path(finding): Path<String>) -> Shown {
    let finding = findings::find(&visitor.app, Person(&visitor.caller), id(&finding, "finding")?).await?;
    let seen = findings::observations(&visitor.app, Person(&visitor.caller), finding.id, &visitor.rows()).await?;
    let parts = [
        ("Why it happens", &finding.analysis),
        ("What to do", &finding.recommendation),
        ("What would be better", &finding.expected_improvement),
    ];
    let rows = seen.items.iter().map(|it| {
        [
            visitor.when(it.observed_at),
            html! { @for line in &it.evidence { (prose(line)) } },
            it.run_id.map(run_link).unwrap_or_default(),
        ]
    });
    let body = html! {
        header.heading {
            div { p.crumbs { a href="/findings" { "Findings" } } h1 { bdi { (finding.title) } " " (badge(finding.state)) } p.quiet { (finding.tags.join(", ")) } }
            .actions { @for (state, label) in MOVES.iter().filter(|(state, _)| *state != finding.state && visitor.can(KeyScope::Write)) {
                (action(&visitor.path, label, "", &[("state", &state.to_string())], None))
            } }
        }
        .card {
            @for (title, text) in parts { h2 { (title) } (prose(text)) }
            @for link in &finding.links { p { (outside_link(&link.url, &link.url)) } }
        }
        section { h2 { "Observations" } (table(["When", "Evidence", "Run"], rows)) (visitor.pager(&seen, &[], |last| last.id.to_string())) }
    };
    visitor.page(&finding.title, body).await
}

pub(super) async fn set_state(visitor: Visitor, Path(finding): Path<String>, form: Fields) -> Shown {
    let edit = FindingEdit { state: Some(form.word("state")?), ..FindingEdit::default() };
    let edited = findings::edit(&visitor.app, Person(&visitor.caller), id(&finding, "finding")?, edit).await?;
    go_to(&format!("/findings/{}", edited.id))
}
