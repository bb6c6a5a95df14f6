//! A loop's page: its status, its buttons and a summary of its definition.

use anyhow::Result;
use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::{
    catalog::readiness::Readiness,
    loops::{
        self,
        trends::{self, Activity},
    },
};
use rondo_core::{
    definition::Definition,
    identity::access::{Action, KeyScope, Visibility},
    loops::{Loop, LoopCommand, LoopStatus, Trouble, agent_totals::AgentTotals},
    money::Usd,
    text::one_line,
    units::show_duration,
};

use super::{
    alerts::{self, Alert, command_button},
    list::{next_run, owner_name},
    receipt, tabs,
};
use crate::{
    extract::id,
    web::shared::{
        charts::{STRIP_RUNS, metric_chart, run_strip},
        components::{badge, detail_list, external_link, heading_below, sentence, table, toned_badge},
        cost,
        forms::button,
        layout::Refresh,
        response::PageResult,
        visitor::Visitor,
        words,
    },
};

/// The number of runs in the metric's chart.
const MEASURED_RUNS: u16 = 100;

pub(crate) async fn show(visitor: Visitor, Path(loop_id): Path<String>) -> PageResult {
    let Visitor { app, caller, .. } = &visitor;
    let loop_ = loops::find(app, caller, id(&loop_id, "loop")?).await?;
    let Loop { definition, state, .. } = &loop_;
    let activity = trends::activity(app, &loop_, STRIP_RUNS).await?;
    let measurements = match definition.metric {
        Some(_) => trends::measurements(app, caller, loop_.id, MEASURED_RUNS).await?,
        None => Vec::new(),
    };
    let agents = trends::agent_totals(app, &loop_).await?;
    let owner = owner_name(&visitor, state.ownership.owner).await?;
    let is_stopped = matches!(state.status, LoopStatus::Stopping | LoopStatus::Stopped);
    let title = html! {
        bdi { (one_line(definition.label(), 100)) } " " (badge(state.status))
        @if state.is_archived() { " " (badge("archived")) }
        @if state.ownership.visibility == Visibility::Personal { " " (badge("personal")) }
    };
    let about = html! { @if let Some(description) = &definition.description { p.quiet.clamp { (description) } } };
    let body = html! {
        (heading_below(("/loops", "Loops"), title, about, actions(&visitor, &loop_)))
        div #standing .stack.tight {
            @for Alert { tone, label, cause, actions } in all_alerts(&visitor, &loop_).await? {
                .banner data-word=(tone) { (toned_badge(tone, label)) p { (cause) } .actions { (actions) } }
            }
            (status_notes(&visitor, &loop_))
            @if let Some(receipt) = state.receipt.as_ref().filter(|_| is_stopped) { (receipt::show(&visitor, receipt)) }
        }
        .columns {
            .stack {
                (visitor.tabs("tab", &tabs::ALL))
                div id={ "tab-" (visitor.query.get("tab")) } .stack.tight { (tabs::show(&visitor, &loop_).await?) }
                @if let Some(metric) = definition.metric.as_ref().filter(|_| !measurements.is_empty()) {
                    section {
                        h2 { "Metric" span.quiet { code { (metric.command) } ", where " (metric.better) " is better" } }
                        .card { (metric_chart(&measurements)) }
                    }
                }
                @if !agents.is_empty() && visitor.query.get("tab").is_empty() {
                    section { h2 { "Agents" span.quiet { "Costs include estimates" } } (agent_table(&agents)) }
                }
                @if let Some(receipt) = state.receipt.as_ref().filter(|_| !is_stopped) { (receipt::show(&visitor, receipt)) }
            }
            aside.card.properties aria-label="About this loop" { (facts(&visitor, &loop_, &activity, &owner)) }
        }
    };
    visitor.page(definition.label(), Refresh::Often, body).await
}

/// How the last run ended is not among these, since that run heads the list below with its own buttons.
async fn all_alerts(visitor: &Visitor, loop_: &Loop) -> Result<Vec<Alert>> {
    let mut all = Vec::new();
    if !loop_.state.is_archived() {
        let lacks = Readiness::of(&visitor.app, &visitor.caller).await?.lacks(loop_).await?;
        all.extend(lacks.iter().map(|lack| alerts::of_lack(visitor, loop_, lack)));
    }
    let is_news =
        |trouble: &Trouble<'_>| trouble.is_of_the_loop() && (all.is_empty() || !matches!(trouble, Trouble::Lacks(_)));
    let trouble = loop_.trouble().filter(is_news);
    all.extend(trouble.map(|trouble| alerts::of_trouble(visitor, loop_, trouble)));
    Ok(all)
}

/// Pause and Resume share their place, so that the focus stays on it.
fn actions(visitor: &Visitor, loop_: &Loop) -> Markup {
    use LoopStatus::*;
    let Loop { id, state, .. } = loop_;
    let here = &visitor.address;
    let may_archive = state.declared.is_none() && visitor.caller.may(Action::Archive, &state.ownership).is_ok();
    html! {
        span #run-now { (alerts::run_now(visitor, loop_, "primary")) }
        @if visitor.can(KeyScope::Write) && !state.is_archived() {
            @if visitor.can(KeyScope::Fire) { span #try { (button(&format!("/loops/{id}/try"), "Try with no model")) } }
            @if state.check_editable().is_ok() { a #edit .button href={ "/loops/" (id) "/edit" } { "Edit" } }
            span #pause { @match state.status {
                Active => (command_button(loop_, LoopCommand::Pause, "Pause").back(here)),
                Stopping => {}
                _ if state.owner_is_inactive => {}
                Paused | Draining | Stopped | Drained | Completed => (command_button(loop_, LoopCommand::Resume, "Resume").class("primary").back(here)),
            } }
            span #stop { @match state.status {
                Active | Paused | Draining => (command_button(loop_, LoopCommand::Stop, "Stop").class("danger").back(here)),
                Stopped | Drained | Completed if may_archive => {
                    (command_button(loop_, LoopCommand::Archive, "Archive").class("danger").confirm("An archived loop can never run again. Archive it?"))
                }
                Stopping | Stopped | Drained | Completed => {}
            } }
        }
    }
}

/// Renders why the loop is not simply active, and where it is kept if a repository declares it.
fn status_notes(visitor: &Visitor, loop_: &Loop) -> Markup {
    let state = &loop_.state;
    let is_told = matches!(loop_.trouble(), Some(Trouble::PausedItself(_)));
    html! {
        @if !is_told && (!matches!(state.status, LoopStatus::Active | LoopStatus::Stopped) || state.status_reason.is_some()) {
            p.note {
                (words::of_status(&state.status.to_string())) " by " bdi { (state.status_by.as_deref().unwrap_or_default()) }
                @if let Some(at) = state.status_at { ", " (visitor.relative_time(at)) }
                "." @if let Some(why) = &state.status_reason { " " (sentence(why)) }
            }
        }
        @if state.owner_is_inactive && !is_told && !state.is_archived() {
            p.alert { "Its owner is no longer active. It can run again once someone edits it and takes it over." }
        }
        @if let Some(declared) = &state.declared {
            p.note {
                "It is kept in " code { (declared.file) }
                " of " (external_link(&declared.repo, &declared.repo)) ", so change it there."
            }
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
            html! { @if totals.merges > 0 { (cost(totals.usd_per_merged)) } @else { span.quiet { "None merged" } } },
        ]
    };
    table(["Agent", "Runs", "Wins", "Merges", "Cost", "Per merge"], agents.iter().map(row))
}

fn facts(visitor: &Visitor, loop_: &Loop, activity: &Activity, owner: &str) -> Markup {
    let definition @ Definition { stages, triggers, repos, checks, limits, deliver, .. } = &loop_.definition;
    let zone = definition.zone();
    let today = html! {
        (cost::gauge(&activity.today, limits.caps.day))
        small { (activity.runs_today) " of " (limits.day_runs) " runs, since midnight in " (zone.iana_name().unwrap_or("UTC")) }
    };
    let total = html! {
        (cost::in_words(cost::of_tally(&activity.total)))
        @if let Some(cap) = limits.caps.total.usd { span.quiet { " of " (cap) } }
    };
    let starts = html! {
        @for trigger in triggers { .clamp title=(trigger.in_words()) { (trigger.in_words()) } }
        @if triggers.is_empty() { "On request" }
    };
    let agents = html! {
        @for stage in stages.iter() {
            .clamp title=(stage.in_words()) { @if stages.len() > 1 { (stage.name) ": " } (sentence(&stage.in_words())) }
        }
    };
    let seen_by = if loop_.state.ownership.visibility == Visibility::Personal {
        "Personal: nobody else sees it"
    } else {
        "The whole team sees it"
    };
    detail_list([
        ("Recent runs", Some(run_strip(activity))),
        ("Starts", Some(starts)),
        ("Next run", next_run(visitor, loop_)),
        ("Spent today", Some(today)),
        ("Spent in all", Some(total)),
        (
            "Each run",
            Some(html! { "Up to " (limits.caps.run.usd.unwrap_or_default()) " and " (show_duration(limits.run.time)) }),
        ),
        (if stages.len() > 1 { "Stages" } else { "Agent" }, Some(agents)),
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
        ("Delivers", Some(html! { "A " (deliver.form.to_string().replace('_', " ")) })),
        ("Owner", Some(html! { bdi { (owner) } small { (seen_by) } })),
    ])
}
