//! The tabs below a loop's heading, which list its runs, fires, pull requests, revisions and audit log.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    loops, pulls,
    runs::search::{self, Direction, Query},
};
use rondo_core::{
    delivery::pulls::Pull,
    identity::{AuditEntry, access::KeyScope},
    loops::Loop,
    page::Page,
    text::visible,
};

use super::fires;
use crate::web::{
    pages::runs::row,
    shared::{
        components::{badge, empty_state, external_link, table},
        diff::texts,
        navigation::ROWS_PER_PAGE,
        visitor::Visitor,
        words,
    },
};

/// The value of the query's `tab`, and the label, of each tab.
pub(crate) const ALL: [(&str, &str); 5] =
    [("", "Runs"), ("fires", "Fires"), ("pulls", "Pull requests"), ("revisions", "Revisions"), ("audit", "Audit log")];
const REVISIONS_PER_PAGE: u16 = 10;

pub(crate) async fn show(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    match visitor.query.get("tab") {
        "fires" => fires::show(visitor, loop_).await,
        "pulls" => pulls(visitor, loop_).await,
        "revisions" => revisions(visitor, loop_).await,
        "audit" => audit(visitor, loop_).await,
        _ => runs(visitor, loop_).await,
    }
}

async fn runs(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let query = Query { loop_id: Some(loop_.id), ..Query::default() };
    let after = visitor.query.get("after").parse().ok();
    let found = search::find(&visitor.app, &visitor.caller, query, after, Direction::Older, ROWS_PER_PAGE).await?;
    if found.ids.is_empty() {
        let next = html! {
            @if visitor.can(KeyScope::Fire) { "Choose Run now, or wait for a trigger. " }
            "If you expected a run, its " a href="?tab=fires" { "fires" } " say why there was none."
        };
        return Ok(empty_state("No runs yet", next));
    }
    Ok(html! {
        ul.card.flush.rows.of-one-loop { @for listed in search::all_listed(&visitor.app, &found.ids).await? {
            (row::show(visitor, &listed, &format!("/runs/{}?loop={}", listed.run.id, loop_.id), html! {}))
        } }
        (visitor.pager_to(found.next.map(|id| id.to_string())))
    })
}

async fn pulls(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let (pulls, totals) = pulls::list(&visitor.app, &visitor.caller, loop_.id, &visitor.paging()).await?;
    if pulls.items.is_empty() {
        let next = html! {
            "A loop opens them once it delivers a pull request and has a " a href="/connections" { "connection" }
            " to its forge."
        };
        return Ok(empty_state("No pull requests", next));
    }
    let row = |pull: &Pull| {
        let link = external_link(pull.url.as_deref().unwrap_or_default(), &pull.title);
        [link, badge(pull.state), html! { (pull.rounds) }, visitor.relative_time(pull.created_at)]
    };
    Ok(html! {
        p.quiet {
            (totals.open) " open, " (totals.merged) " merged, " (totals.closed) " closed."
            @if let Some(usd) = totals.usd_per_merged { " Each merged change has cost " (usd) ", estimates included." }
        }
        (table(["Pull request", "State", "Follow-ups", "Opened"], pulls.items.iter().map(row)))
        (visitor.pager(&pulls, |last| last.id.to_string()))
    })
}

/// Each revision shows how it differs from the one before it.
async fn revisions(visitor: &Visitor, loop_: &Loop) -> Result<Markup> {
    let page = Page { limit: REVISIONS_PER_PAGE + 1, ..visitor.paging() };
    let revisions = loops::revisions(&visitor.app, &visitor.caller, loop_.id, &page).await?.items;
    let shown = &revisions[..revisions.len().min(REVISIONS_PER_PAGE.into())];
    let may_restore = visitor.can(KeyScope::Write) && loop_.state.check_editable().is_ok();
    Ok(html! {
        @for (index, revision) in shown.iter().enumerate() {
            @let file = revision.file()?;
            details.card.flush.file id={ "revision-" (revision.revision) } open[index == 0] {
                summary {
                    span.title { "Revision " (revision.revision) }
                    span.quiet { "by " bdi { (revision.made_by) } ", " (visitor.relative_time(revision.created_at)) }
                    @if revision.revision == loop_.revision { (badge("current")) }
                }
                @if let Some(older) = revisions.get(index + 1) { (texts::show(&older.file()?, &file)) }
                .entry {
                    details open[revisions.get(index + 1).is_none()] { summary { "The whole file" } pre { (visible(&file)) } }
                    @if may_restore && revision.revision != loop_.revision {
                        a.button.small href={ "/loops/" (loop_.id) "/edit?restore=" (revision.revision) } {
                            "Restore in the editor"
                        }
                    }
                }
            }
        }
        (visitor.pager_to(shown.last().filter(|_| revisions.len() > shown.len()).map(|last| last.id.to_string())))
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
    let row = |AuditEntry { actor, action, subject, created_at, .. }: &AuditEntry| {
        let what = words::of_action(action);
        let what =
            html! { @if action.starts_with("run.") { a href={ "/runs/" (subject) } { (what) } } @else { (what) } };
        [what, html! { bdi { (actor) } }, html! { (visitor.exact_time(*created_at)) }]
    };
    Ok(html! {
        (table(["What", "Who", "When"], entries.items.iter().map(row)))
        (visitor.pager(&entries, |last| last.id.to_string()))
    })
}
