//! A loop's page, and the orders that are given from it.

mod receipt;
mod tabs;

use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::{
    fires::{self, Call},
    loops::{
        self,
        trends::{self, Activity},
    },
};
use rondo_core::{
    definition::Definition,
    identity::access::{Action, KeyScope},
    ids::LoopId,
    loops::{Loop, LoopCommand, LoopStatus},
    text::one_line,
    units::show_duration,
};

use super::{
    charts::{STRIP_RUNS, curve, gauge, strip},
    forms::{Fields, action},
    layout::{Shown, go_to},
    parts::{amount, badge, facts, outside_link, sentence, spaced},
    session::Visitor,
};
use crate::extract::id;

const MEASURED_RUNS: u16 = 100;

pub(super) async fn show(visitor: Visitor, Path(of): Path<String>) -> Shown {
    let app = &visitor.app;
    let caller = &visitor.caller;
    let of = loops::find(app, caller, id(&of, "loop")?).await?;
    let Loop { definition, state, .. } = &of;
    let pulse = trends::activity(app, &of, STRIP_RUNS).await?;
    let measured = match definition.metric {
        Some(_) => trends::measurements(app, caller, of.id, MEASURED_RUNS).await?,
        None => Vec::new(),
    };
    let body = html! {
        header #heading .heading data-live data-poll {
            div {
                p.crumbs { a href="/" { "Loops" } }
                h1 { bdi { (one_line(definition.label(), 100)) } " " (badge(state.status)) @if state.is_archived() { " " (badge("archived")) } }
                @if let Some(description) = definition.keys()["description"].as_str() { p.quiet.clamp { (description) } }
            }
            .actions { (actions(&visitor, &of)) }
        }
        div #standing .stack data-live {
            (standing(&visitor, &of))
            @if let Some(receipt) = state.receipt.as_ref().filter(|_| matches!(state.status, LoopStatus::Stopping | LoopStatus::Stopped)) {
                (receipt::show(&visitor, receipt))
            }
            section.card aria-label="At a glance" { (glance(&visitor, &of, &pulse)) }
            @if let Some(metric) = definition.metric.as_ref().filter(|_| !measured.is_empty()) {
                section.card { h2 { "Metric" } p.quiet { code { (metric.command) } ", where " (metric.better) " is better" } (curve(&measured)) }
            }
        }
        (visitor.tabs("tab", &tabs::ALL))
        div #tab data-live { (tabs::show(&visitor, &of).await?) }
    };
    visitor.page(definition.label(), body).await
}

/// Leads to the run, or to why there is none.
pub(super) async fn fire(visitor: Visitor, Path(of): Path<String>) -> Shown {
    let fire = fires::fire(&visitor.app, &visitor.caller, id(&of, "loop")?, &Call::default()).await?;
    go_to(&fire.run_id.map_or(format!("/loops/{}?tab=fires", fire.loop_id), |run| format!("/runs/{run}")))
}

pub(super) async fn order(visitor: Visitor, Path(of): Path<String>, form: Fields) -> Shown {
    let of: LoopId = id(&of, "loop")?;
    loops::command_and_wait(&visitor.app, &visitor.caller, of, form.word("order")?, None).await?;
    go_to(&format!("/loops/{of}"))
}

fn actions(visitor: &Visitor, Loop { id, state, .. }: &Loop) -> Markup {
    use LoopStatus::*;
    let give = |order: LoopCommand, label, class, question| {
        action(&format!("/loops/{id}/order"), label, class, &[("order", &order.to_string())], question)
    };
    let may_archive = state.declared.is_none() && visitor.caller.may(Action::Archive, &state.ownership).is_ok();
    html! {
        @if state.status == Active && visitor.can(KeyScope::Fire) { (action(&format!("/loops/{id}/fire"), "Run now", "primary", &[], None)) }
        @if visitor.can(KeyScope::Write) && !state.is_archived() {
            @match state.status {
                Active => (give(LoopCommand::Pause, "Pause", "", None)),
                Paused | Draining | Stopped | Drained | Completed => (give(LoopCommand::Resume, "Resume", "primary", None)),
                Stopping => {}
            }
            @if state.declared.is_none() { a.button href={ "/loops/" (id) "/edit" } { "Edit" } }
            @match state.status {
                Active | Paused | Draining => (give(LoopCommand::Stop, "Stop", "danger", None)),
                Stopped | Drained | Completed if may_archive => (give(LoopCommand::Archive, "Archive", "danger", Some("An archived loop can never run again. Archive it?"))),
                Stopping | Stopped | Drained | Completed => {}
            }
        }
    }
}

/// Why it is not simply at work.
fn standing(visitor: &Visitor, of: &Loop) -> Markup {
    let state = &of.state;
    html! {
        @if let Some(trouble) = of.trouble() {
            p.alert { (sentence(&trouble)) }
        } @else if !matches!(state.status, LoopStatus::Active | LoopStatus::Stopped) || state.status_reason.is_some() {
            p.note {
                (sentence(&state.status.to_string())) " by " bdi { (state.status_by.as_deref().unwrap_or_default()) }
                @if let Some(at) = state.status_at { ", " (visitor.when(at)) }
                @if let Some(why) = &state.status_reason { ": " (why) } @else { "." }
            }
        }
        @if let Some(declared) = &state.declared {
            p.note { "It is kept in " code { (declared.file) } " of " (outside_link(&declared.repo, &declared.repo)) ", so change it there." }
        }
    }
}

fn glance(visitor: &Visitor, Loop { definition, state, .. }: &Loop, pulse: &Activity) -> Markup {
    let Definition { agent: config, triggers, repos, checks, limits, deliver, .. } = definition;
    let agent =
        [config.role.clone(), config.program.as_ref().map(ToString::to_string), config.model().map(str::to_owned)];
    let agent: Vec<String> = agent.into_iter().flatten().collect();
    facts([
        ("Recent runs", Some(strip(pulse))),
        ("Spent today", Some(gauge(pulse.today, limits.caps.day))),
        ("Runs today", Some(html! { (pulse.runs_today) span.quiet { " of " (limits.day_runs) } })),
        (
            "Spent in all",
            Some(
                html! { (amount(pulse.total)) @if let Some(cap) = limits.caps.total.usd { span.quiet { " of " (cap) } } },
            ),
        ),
        (
            "Starts",
            Some(
                html! { @for trigger in triggers { .clamp title=(trigger.in_words()) { (trigger.in_words()) } } @if triggers.is_empty() { "When it is fired" } },
            ),
        ),
        ("Next slot", state.next_slot().map(|slot| visitor.when(slot))),
        (
            "Agent",
            Some(html! { (agent.join(", ")) @if let Some(command) = &config.command { code.clamp { (command) } } }),
        ),
        (
            "Each run",
            Some(html! { "Up to " (limits.caps.run.usd.unwrap_or_default()) " and " (show_duration(limits.run.time)) }),
        ),
        (
            "Repository",
            (!repos.is_empty()).then(|| html! { @for it in repos { div { (outside_link(&it.repo, &it.repo)) } } }),
        ),
        (
            "Checks",
            Some(
                html! { @for check in checks { code.clamp { (check) } } @if checks.is_empty() { "None, so no run is verified" } },
            ),
        ),
        ("Delivers", Some(html! { "A " (spaced(deliver.form)) })),
    ])
}
