//! The list of loops.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    catalog::readiness::Readiness,
    identity::users,
    loops::{self, LoopFilter, trends},
};
use rondo_core::{
    identity::access::{KeyScope, Visibility},
    ids::ActorId,
    loops::{Loop, LoopStatus, Trouble},
};

use super::alerts;
use crate::web::shared::{
    charts::{STRIP_RUNS, run_strip},
    components::{badge, empty_state, heading, toned_badge},
    cost,
    layout::Refresh,
    response::PageResult,
    visitor::Visitor,
};

const TABS: [(&str, &str); 3] = [("", "All"), ("attention", "Need attention"), ("archived", "Archived")];

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let Visitor { app, caller, query, .. } = &visitor;
    let search = query.get("name");
    let filter = match (query.get("show"), search) {
        ("attention", _) => LoopFilter::Troubled,
        ("archived", _) => LoopFilter::Archived(search),
        (_, "") => LoopFilter::All,
        _ => LoopFilter::Anywhere(search),
    };
    let loops = loops::list(app, caller, filter, &visitor.paging()).await?;
    let readiness = Readiness::of(app, caller).await?;
    let mut owners = HashMap::new();
    let mut rows = Vec::new();
    for loop_ in &loops.items {
        let owner = loop_.state.ownership.owner;
        if let Entry::Vacant(unknown) = owners.entry(owner) {
            unknown.insert(owner_name(&visitor, owner).await?);
        }
        rows.push(row(&visitor, &readiness, loop_, &loops.items, &owners[&owner]).await?);
    }
    let new_loop = html! { @if visitor.can(KeyScope::Write) { a.button.primary href="/loops/new" { "New loop" } } };
    let body = html! {
        (heading("Loops", "Tasks that agents do unattended, within limits that you set.", new_loop))
        .bar.with-tabs {
            (visitor.tabs("show", &TABS))
            @if !matches!(filter, LoopFilter::Troubled) {
                form.filters role="search" data-filters {
                    input type="hidden" name="show" value=(query.get("show"));
                    input type="search" name="name" value=(search) placeholder="Find a loop" aria-label="Find a loop"
                        data-key="/";
                }
            }
        }
        @match filter {
            _ if !rows.is_empty() => {
                .card.flush {
                    .loop.columns-of-loops aria-hidden="true" {
                        span { "Loop" }
                        span { "Status" } span { "Recent runs" } span { "Next run" } span { "Spent today" }
                    }
                    ul.rows { @for row in rows { (row) } }
                }
                (visitor.pager(&loops, |last| last.id.to_string()))
            }
            _ if !search.is_empty() => (empty_state("No loop has such a name", html! { a href="/loops" { "Show all loops" } })),
            LoopFilter::Troubled => (empty_state("No loop needs attention", "A loop is listed here when it cannot run, has paused itself or has missed its time.")),
            LoopFilter::Archived(_) => (empty_state("No archived loops", "An archived loop never runs again, and keeps its runs and patches.")),
            _ => (empty_state("No loops yet", html! { "Write a task once, and say when it runs and what it may spend. " a href="/start" { "See the first steps" } "." })),
        }
    };
    visitor.page("Loops", Refresh::Often, body).await
}

pub(super) async fn owner_name(visitor: &Visitor, owner: Option<ActorId>) -> Result<String> {
    let other = if owner.is_some() { "a service" } else { "its repository" };
    Ok(users::behind(&visitor.app, owner).await?.map_or(other.to_owned(), |user| user.name))
}

/// Only an active loop is about to run.
pub(super) fn next_run(visitor: &Visitor, Loop { state, .. }: &Loop) -> Option<Markup> {
    let slot = state.next_slot()?;
    Some(if state.status == LoopStatus::Active {
        visitor.relative_time(slot)
    } else {
        html! { span.quiet { "Not while paused" } }
    })
}

/// A loop that looks like another of those that are `listed` shows its repository too.
async fn row(
    visitor: &Visitor,
    readiness: &Readiness<'_>,
    loop_: &Loop,
    listed: &[Loop],
    owner: &str,
) -> Result<Markup> {
    let Loop { definition, state, .. } = loop_;
    let activity = trends::activity(&visitor.app, loop_, STRIP_RUNS).await?;
    let looks_alike = |other: &Loop| other.id != loop_.id && other.definition.label() == definition.label();
    let repository = loop_.repository().filter(|_| listed.iter().any(looks_alike));
    let triggers: Vec<String> = definition.triggers.iter().map(|trigger| trigger.in_words()).collect();
    let is_active = state.status == LoopStatus::Active && !state.is_archived();
    let lack = if is_active { readiness.quick_lack(loop_).await? } else { None };
    let trouble = loop_.trouble().filter(|trouble| Trouble::is_of_the_loop(*trouble));
    let alert = lack
        .map(|lack| alerts::of_lack(visitor, loop_, &lack))
        .or(trouble.map(|it| alerts::of_trouble(visitor, loop_, it)));
    Ok(html! {
        li.loop id={ "loop-" (loop_.id) } data-row {
            .what {
                a.title.clamp href={ "/loops/" (loop_.id) } { bdi { (definition.label()) } }
                .meta {
                    span.clamp { @if triggers.is_empty() { "On request" } @else { (triggers.join("; ")) } }
                    @if let Some(repository) = &repository { span.clamp { (repository) } }
                    span {
                        @if state.ownership.visibility == Visibility::Personal { b { "Personal" } ", " }
                        "owned by " bdi { (owner) }
                    }
                }
                @if let Some(alert) = &alert { p.cause.clamp { (alert.cause) } }
            }
            div { @match &alert {
                _ if state.is_archived() => (badge("archived")),
                Some(alert) => (toned_badge(alert.tone, alert.label)),
                None => (badge(state.status)),
            } }
            (run_strip(&activity))
            .next { (next_run(visitor, loop_).unwrap_or_default()) }
            (cost::gauge(&activity.today, definition.limits.caps.day))
        }
    })
}
