//! A loop's page: its status, its buttons and a summary of its definition.

use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::loops::{
    self,
    trends::{self, Activity},
};
use rondo_core::{
    definition::Definition,
    identity::access::{Action, KeyScope},
    loops::{Loop, LoopCommand, LoopStatus, agent_totals::AgentTotals},
    money::Usd,
    text::one_line,
    units::show_duration,
};

use super::{receipt, tabs};
use crate::{
    extract::id,
    web::shared::{
        charts::{STRIP_RUNS, metric_chart, run_strip, spend_gauge},
        components::{badge, detail_list, external_link, sentence, show_amount, table, with_spaces},
        forms::action_button,
        response::PageResult,
        visitor::Visitor,
    },
};

/// The number of runs in the metric's chart.
const MEASURED_RUNS: u16 = 100;

pub(crate) async fn show(visitor: Visitor, Path(loop_id): Path<String>) -> PageResult {
    let app = &visitor.app;
    let caller = &visitor.caller;
    let loop_ = loops::find(app, caller, id(&loop_id, "loop")?).await?;
    let Loop { definition, state, .. } = &loop_;
    let activity = trends::activity(app, &loop_, STRIP_RUNS).await?;
    let measurements = match definition.metric {
        Some(_) => trends::measurements(app, caller, loop_.id, MEASURED_RUNS).await?,
        None => Vec::new(),
    };
    let agents = trends::agent_totals(app, &loop_).await?;
    let body = html! {
        header #heading .heading data-live data-poll {
            div {
                p.crumbs { a href="/" { "Loops" } }
                h1 { bdi { (one_line(definition.label(), 100)) } " " (badge(state.status)) @if state.is_archived() { " " (badge("archived")) } }
                @if let Some(description) = definition.keys()["description"].as_str() { p.quiet.clamp { (description) } }
            }
            .actions { (actions(&visitor, &loop_)) }
        }
        div #standing .stack data-live {
            (status_notes(&visitor, &loop_))
            @if let Some(receipt) = state.receipt.as_ref().filter(|_| matches!(state.status, LoopStatus::Stopping | LoopStatus::Stopped)) {
                (receipt::show(&visitor, receipt))
            }
            section.card aria-label="At a glance" { (at_a_glance(&visitor, &loop_, &activity)) }
            @if let Some(metric) = definition.metric.as_ref().filter(|_| !measurements.is_empty()) {
                section.card { h2 { "Metric" } p.quiet { code { (metric.command) } ", where " (metric.better) " is better" } (metric_chart(&measurements)) }
            }
            @if !agents.is_empty() { section { h2 { "Agents" } (agent_table(&agents)) } }
        }
        (visitor.tabs("tab", &tabs::ALL))
        div #tab data-live { (tabs::show(&visitor, &loop_).await?) }
    };
    visitor.page(definition.label(), body).await
}

fn actions(visitor: &Visitor, Loop { id, state, .. }: &Loop) -> Markup {
    use LoopStatus::*;
    let button = |command: LoopCommand, label, class, question| {
        action_button(&format!("/loops/{id}/order"), label, class, &[("order", &command.to_string())], question)
    };
    let may_archive = state.declared.is_none() && visitor.caller.may(Action::Archive, &state.ownership).is_ok();
    html! {
        @if state.status == Active && visitor.can(KeyScope::Fire) { (action_button(&format!("/loops/{id}/fire"), "Run now", "primary", &[], None)) }
        @if visitor.can(KeyScope::Write) && !state.is_archived() {
            @match state.status {
                Active => (button(LoopCommand::Pause, "Pause", "", None)),
                Paused | Draining | Stopped | Drained | Completed => (button(LoopCommand::Resume, "Resume", "primary", None)),
                Stopping => {}
            }
            @if state.declared.is_none() { a.button href={ "/loops/" (id) "/edit" } { "Edit" } }
            @match state.status {
                Active | Paused | Draining => (button(LoopCommand::Stop, "Stop", "danger", None)),
                Stopped | Drained | Completed if may_archive => (button(LoopCommand::Archive, "Archive", "danger", Some("An archived loop can never run again. Archive it?"))),
                Stopping | Stopped | Drained | Completed => {}
            }
        }
    }
}

/// Renders why the loop is not simply active, and where it is kept if a repository declares it.
fn status_notes(visitor: &Visitor, loop_: &Loop) -> Markup {
    let state = &loop_.state;
    html! {
        @if let Some(trouble) = loop_.trouble() {
            p.alert { (sentence(&trouble)) }
        } @else if !matches!(state.status, LoopStatus::Active | LoopStatus::Stopped) || state.status_reason.is_some() {
            p.note {
                (sentence(&state.status.to_string())) " by " bdi { (state.status_by.as_deref().unwrap_or_default()) }
                @if let Some(at) = state.status_at { ", " (visitor.relative_time(at)) }
                @if let Some(why) = &state.status_reason { ": " (why) } @else { "." }
            }
        }
        @if let Some(declared) = &state.declared {
            p.note { "It is kept in " code { (declared.file) } " of " (external_link(&declared.repo, &declared.repo)) ", so change it there." }
        }
    }
}

fn agent_table(agents: &[AgentTotals]) -> Markup {
    let cost = |usd: Option<Usd>| html! { (usd.map_or("Unknown".to_owned(), |usd| usd.to_string())) };
    let row = |totals: &AgentTotals| {
        [
            html! { span.clamp { (totals.agent) } @if let Some(model) = &totals.model { small { (model) } } },
            html! { (totals.runs) },
            html! { (totals.wins) },
            html! { (totals.merges) },
            cost(totals.usd),
            if totals.merges > 0 {
                cost(totals.usd_per_merged)
            } else {
                html! { span.quiet { "None merged" } }
            },
        ]
    };
    table(["Agent", "Runs", "Wins", "Merges", "Cost", "Per merged change"], agents.iter().map(row))
}

fn at_a_glance(visitor: &Visitor, Loop { definition, state, .. }: &Loop, activity: &Activity) -> Markup {
    let Definition { stages, triggers, repos, checks, limits, deliver, .. } = definition;
    detail_list([
        ("Recent runs", Some(run_strip(activity))),
        ("Spent today", Some(spend_gauge(activity.today, limits.caps.day))),
        ("Runs today", Some(html! { (activity.runs_today) span.quiet { " of " (limits.day_runs) } })),
        (
            "Spent in all",
            Some(
                html! { (show_amount(activity.total)) @if let Some(cap) = limits.caps.total.usd { span.quiet { " of " (cap) } } },
            ),
        ),
        (
            "Starts",
            Some(
                html! { @for trigger in triggers { .clamp title=(trigger.in_words()) { (trigger.in_words()) } } @if triggers.is_empty() { "When it is fired" } },
            ),
        ),
        ("Next slot", state.next_slot().map(|slot| visitor.relative_time(slot))),
        (
            if stages.len() > 1 { "Stages" } else { "Agent" },
            Some(
                html! { @for stage in stages.iter() { .clamp title=(stage.in_words()) { @if stages.len() > 1 { (stage.name) ": " } (stage.in_words()) } } },
            ),
        ),
        (
            "Each run",
            Some(html! { "Up to " (limits.caps.run.usd.unwrap_or_default()) " and " (show_duration(limits.run.time)) }),
        ),
        (
            "Repository",
            (!repos.is_empty())
                .then(|| html! { @for entry in repos { div { (external_link(&entry.repo, &entry.repo)) } } }),
        ),
        (
            "Checks",
            Some(
                html! { @for check in checks { code.clamp { (check) } } @if checks.is_empty() { "None, so no run is verified" } },
            ),
        ),
        ("Delivers", Some(html! { "A " (with_spaces(deliver.form)) })),
    ])
}
