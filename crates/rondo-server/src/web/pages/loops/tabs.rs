//! The tabs below a loop's heading, which list its runs, fires, pull requests, revisions and audit log.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    fires, loops, pulls,
    runs::{self, RunFilter},
};
use rondo_core::{
    definition::write_file,
    delivery::pulls::Pull,
    fire::Fire,
    identity::AuditEntry,
    loops::Loop,
    page::Page,
    run::{Run, RunStatus},
    text::{one_line, visible},
};

use crate::web::{
    pages::runs::duration,
    shared::{
        components::{
            badge, empty_state, exact_time, external_link, outcome_or_status, run_link, sentence, short_id,
            source_label, table,
        },
        visitor::Visitor,
    },
};

/// The value of the query's `tab`, and the label, of each tab.
pub(crate) const ALL: [(&str, &str); 5] =
    [("", "Runs"), ("fires", "Fires"), ("pulls", "Pull requests"), ("revisions", "Revisions"), ("audit", "Audit log")];

pub(crate) async fn show(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    match visitor.query.get("tab") {
        "fires" => fires(visitor, loop_).await,
        "pulls" => pulls(visitor, loop_).await,
        "revisions" => revisions(visitor, loop_).await,
        "audit" => audit(visitor, loop_).await,
        _ => runs(visitor, loop_).await,
    }
}

async fn runs(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let runs =
        runs::list(&visitor.app, &visitor.caller, RunFilter::new(Some(loop_.id), None), &visitor.paging()).await?;
    if runs.items.is_empty() {
        let next = html! { "Choose Run now, or wait for a trigger. If you expected a run, its " a href="?tab=fires" { "fires" } " say why there was none." };
        return Ok(empty_state("No runs yet", next));
    }
    // These go at the top of the first page, so that a long queue or a busy loop does not hide them.
    let mut on_top = Vec::new();
    for status in [RunStatus::Waiting, RunStatus::Running] {
        let filter = RunFilter::new(Some(loop_.id), Some(status));
        on_top.extend(runs::list(&visitor.app, &visitor.caller, filter, &Page::first(20)).await?.items);
    }
    on_top.retain(|run| {
        visitor.query.non_empty("after").is_none() && runs.items.iter().all(|listed| listed.id != run.id)
    });
    let entry = |run: &Run| {
        let word = outcome_or_status(run.status, run.outcome);
        let changes = &run.changes;
        let title = Some(one_line(&run.summary, 160))
            .filter(|line| !line.is_empty())
            .unwrap_or(format!("Run {}", short_id(run.id)));
        html! {
            li data-word=(word) {
                div {
                    a.title.clamp href={ "/runs/" (run.id) } { (title) }
                    @if run.status == RunStatus::Queued { small { "It waits, and its " a href="?tab=fires" { "fire" } " says for what." } }
                    @if let Some(detail) = &run.detail { small.clamp { (sentence(detail)) } }
                }
                .meta {
                    @if changes.files_changed > 0 { span { span.added { "+" (changes.insertions) } " " span.removed { "−" (changes.deletions) } } }
                    @if run.spend.calls > 0 { span { (run.spend.cost()) } }
                    @if let Some(duration) = duration(run) { span { (duration) } }
                    (visitor.relative_time(run.created_at))
                    (badge(&word))
                }
            }
        }
    };
    Ok(html! {
        ol.card.timeline { @for run in on_top.iter().chain(&runs.items) { (entry(run)) } }
        (visitor.pager(&runs, &[], |last| last.id.to_string()))
    })
}

async fn fires(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let fires = fires::list(&visitor.app, &visitor.caller, loop_.id, &visitor.paging()).await?;
    if fires.items.is_empty() {
        return Ok(empty_state(
            "Nothing has fired it yet",
            "Each slot, event and call is listed here with what was decided. Choose Run now to make the first.",
        ));
    }
    let row = |Fire { admission, source, fired_by, count, .. }: &Fire, at, run: Option<Markup>| {
        [
            visitor.relative_time(at),
            html! { (sentence(source_label(*source))) @if let Some(by) = fired_by { small { bdi { (by) } } } },
            html! { (badge(admission.verdict)) @if *count > 1 { " ×" (count) } },
            html! { @if let Some(detail) = &admission.detail { (sentence(detail)) small.code { (admission.reason) } } @else { "Nothing stood in its way" } },
            run.unwrap_or_default(),
        ]
    };
    let rows =
        fires.items.iter().map(|fire| row(fire, fire.slot.unwrap_or(fire.created_at), fire.run_id.map(run_link)));
    Ok(
        html! { (table(["When", "By", "Verdict", "Why", "Run"], rows)) (visitor.pager(&fires, &["tab"], |last| last.id.to_string())) },
    )
}

async fn pulls(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let (pulls, totals) = pulls::list(&visitor.app, &visitor.caller, loop_.id, &visitor.paging()).await?;
    if pulls.items.is_empty() {
        let next = html! { "A loop opens them once it delivers a pull request and has a " a href="/connections" { "connection" } " to its forge." };
        return Ok(empty_state("No pull requests", next));
    }
    let row = |pull: &Pull| {
        let link = external_link(pull.url.as_deref().unwrap_or_default(), &pull.title);
        [link, badge(pull.state), html! { (pull.rounds) }, visitor.relative_time(pull.created_at)]
    };
    Ok(html! {
        p.quiet {
            (totals.open) " open, " (totals.merged) " merged, " (totals.closed) " closed."
            @if let Some(usd) = totals.usd_per_merged { " Each merged change has cost " (usd) "." }
        }
        (table(["Pull request", "State", "Follow-ups", "Opened"], pulls.items.iter().map(row)))
        (visitor.pager(&pulls, &["tab"], |last| last.id.to_string()))
    })
}

async fn revisions(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let revisions = loops::revisions(&visitor.app, &visitor.caller, loop_.id, &visitor.paging()).await?;
    Ok(html! {
        .card.flush { @for (index, revision) in revisions.items.iter().enumerate() {
            details.row id={ "revision-" (revision.revision) } open[revision.revision == loop_.revision] {
                summary {
                    span.title { "Revision " (revision.revision) }
                    span.quiet {
                        "by " bdi { (revision.made_by) } ", " (visitor.relative_time(revision.created_at))
                        @if let Some(before) = revisions.items.get(index + 1).map(|older| &older.definition) {
                            @let removed = before.keys().filter(|key| !revision.definition.contains_key(*key));
                            @let changed = revision.definition.keys().filter(|key| before.get(*key) != revision.definition.get(*key));
                            "; changed " (changed.chain(removed).cloned().collect::<Vec<_>>().join(", "))
                        }
                    }
                }
                pre { (visible(&write_file(&revision.definition.clone().into())?)) }
            }
        } }
        (visitor.pager(&revisions, &["tab"], |last| last.id.to_string()))
    })
}

async fn audit(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let entries = loops::audit_log(&visitor.app, &visitor.caller, loop_.id, &visitor.paging()).await?;
    if entries.items.is_empty() {
        return Ok(empty_state(
            "Nobody has changed or fired it",
            "Its revisions show what has come from its repository.",
        ));
    }
    let row = |AuditEntry { actor, action, created_at, .. }: &AuditEntry| {
        [html! { (exact_time(*created_at)) }, html! { (actor) }, html! { code { (action) } }]
    };
    Ok(
        html! { (table(["When", "Who", "What"], entries.items.iter().map(row))) (visitor.pager(&entries, &["tab"], |last| last.id.to_string())) },
    )
}
