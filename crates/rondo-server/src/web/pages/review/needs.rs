//! What needs a person: approvals, questions, loops that cannot run, and failures. Each is gone once it is dealt with.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    catalog::readiness::Readiness,
    loops::{self, LoopFilter},
    notices::inbox,
    runs::search::{self, Show},
};
use rondo_core::{
    identity::access::KeyScope,
    loops::{Loop, Trouble},
    models::provider::Provider,
    notices::{Notice, Topic},
    page::Page,
    run::{RunStatus, listing::Todo},
};

use super::section::{MOST_COUNTED, ROWS, Review, Section};
use crate::web::{
    pages::{loops::alerts, runs::row},
    shared::{
        components::{loop_link, toned_badge},
        forms::button,
        visitor::Visitor,
        words,
    },
};

/// So many of the newest unread notices are looked at for an agent's call for attention.
const NOTICES_READ: u16 = 200;

pub(super) async fn section(review: &Review<'_>) -> Result<Section> {
    let visitor @ Visitor { app, caller, .. } = review.visitor;
    let mut section = Section::default();
    review
        .add_runs(&mut section, Show::Unfinished(RunStatus::Waiting), "waiting", "All runs that need approval")
        .await?;
    review.add_runs(&mut section, Show::Todo(Todo::Question), "questions", "All open questions").await?;

    for (provider, loops) in Readiness::of(app, caller).await?.loops_without_a_key(ROWS.into()).await? {
        section.rows.push(without_a_key(visitor, provider, &loops));
        section.count += 1;
    }
    let troubled = loops::list(app, caller, LoopFilter::Troubled, &Page::first(MOST_COUNTED)).await?;
    let shown = troubled.items.iter().filter_map(|loop_| Some(loop_row(visitor, loop_, loop_.trouble()?)));
    section.rows.extend(shown.take(ROWS.into()));
    section.count(troubled.items.len(), troubled.has_more, "/loops?show=attention", "All loops that need attention");

    let failures = search::failures_by_loop(app, caller, review.since, MOST_COUNTED).await?;
    for failed in failures.iter().take(ROWS.into()) {
        let listed = search::listed(app, failed.newest).await?;
        section.rows.push(row::show_failures(visitor, &listed, &review.address_of(failed.newest), failed.count));
    }
    section.count(
        failures.len(),
        failures.len() == usize::from(MOST_COUNTED),
        &review.list_of("failures"),
        "All failures",
    );

    let notices = inbox::unread(app, caller, NOTICES_READ).await?;
    let calls: Vec<&Notice> = notices.iter().filter(|it| it.topic == Topic::Attention && it.run_id.is_some()).collect();
    section.rows.extend(calls.iter().take(ROWS.into()).map(|notice| notice_row(visitor, notice)));
    section.count(calls.len(), false, "/inbox", "All of the inbox");
    Ok(section)
}

fn loop_row(visitor: &Visitor, loop_: &Loop, trouble: Trouble<'_>) -> Markup {
    let alert = alerts::of_trouble(visitor, loop_, trouble);
    html! {
        li.row id={ "loop-" (loop_.id) } data-row {
            (toned_badge(alert.tone, alert.label))
            .what {
                a.title.clamp href={ "/loops/" (loop_.id) } { bdi { (loop_.definition.label()) } }
                p.cause.clamp { (alert.cause) }
            }
            .actions { (alert.actions) }
        }
    }
}

fn without_a_key(visitor: &Visitor, provider: Provider, loops: &[Loop]) -> Markup {
    html! {
        li.row id={ "key-" (provider) } data-row {
            (toned_badge("failed", "Cannot run"))
            .what {
                a.title href="/start#model" { "There is no model key for " (words::of_provider(provider)) }
                .meta {
                    @for loop_ in loops { (loop_link(loop_.id, loop_.definition.label())) }
                    @if loops.len() == usize::from(ROWS) { span { "and perhaps more" } }
                }
            }
            .actions { (alerts::add_a_key(visitor)) }
        }
    }
}

fn notice_row(visitor: &Visitor, notice: &Notice) -> Markup {
    html! {
        li.row id={ "notice-" (notice.id) } data-row {
            (toned_badge("attention", "Attention"))
            .what {
                a.title.clamp href=[notice.run_id.map(|run| format!("/runs/{run}"))] { bdi { (notice.title) } }
                p.cause.clamp { (notice.text) }
            }
            .actions {
                @if visitor.can(KeyScope::Write) {
                    (button("/inbox", "Dismiss").class("small").key('e').field("id", notice.id).back(&visitor.address))
                }
            }
        }
    }
}
