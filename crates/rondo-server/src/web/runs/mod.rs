//! A run's page: what it is doing, what it changed, and how it was judged.

mod diff;
mod transcript;

use anyhow::Result;
use axum::{extract::Path, response::IntoResponse};
use maud::{Markup, html};
use rondo_app::runs::{self, artifacts};
use rondo_core::{
    identity::access::KeyScope,
    ids::RunId,
    run::{Artifact, PATCH, Run, RunStatus, evidence::CheckResult},
    text::{counted, in_url},
    units::{show_count, show_duration, show_size},
};

use super::{
    forms::action,
    layout::{Shown, go_to},
    parts::{badge, cause, facts, outside_link, prose, sentence, short, spaced, standing, table},
    session::Visitor,
};
use crate::{download::download_of, extract::id};

pub(super) async fn show(visitor: Visitor, Path(run): Path<String>) -> Shown {
    let run = find(&visitor, &run).await?;
    let is_finished = run.status == RunStatus::Finished;
    let title = format!("Run {}", short(run.id));
    let may_redeliver = is_finished && runs::load(&visitor.app, run.id).await?.progress.accepted.is_some();
    let give = |verb: &str, label, class| action(&format!("/runs/{}/{verb}", run.id), label, class, &[], None);
    let body = html! {
        header #heading .heading data-live data-poll[!is_finished] {
            div {
                p.crumbs { a href="/" { "Loops" } " / " a href={ "/loops/" (run.loop_id) } { bdi { (run.loop_name) } } }
                h1 { (title) " " (badge(standing(run.status, run.outcome))) }
                @if let Some(detail) = &run.detail { p.quiet { (sentence(detail)) } }
            }
            .actions { @if visitor.can(KeyScope::Write) {
                @if !is_finished { (give("cancel", "Cancel run", "danger")) }
                @if may_redeliver { (give("redeliver", "Deliver again", "primary")) }
            } }
        }
        div #standing .stack data-live {
            @if let Some(park) = &run.backoff { p.alert { "It waits, and tries again " (visitor.when(park.until)) ". " (sentence(&park.ending().detail)) } }
            @if transcript::is_held_up(&visitor, &run).await? { p.note { "It has printed so much that the rest of its transcript shows only when it ends." } }
            @for message in &run.attention { p.alert { "The agent asks: " (message) } }
            @for note in &run.notes { p.note { (sentence(note)) } }
            section.card aria-label="At a glance" { (glance(&visitor, &run)) }
        }
        // While it goes on, what comes later is put below the transcript, so that this does not move.
        @if is_finished { div #results .stack data-live { (results(&visitor, &run).await?) } }
        @if !visitor.is_polling { section { h2 { "Transcript" } (transcript::show(&visitor, &run).await?) } }
        @if !is_finished { div #results .stack data-live { (results(&visitor, &run).await?) } }
        div #leavings .stack data-live { (leavings(&run)) }
    };
    visitor.page(&format!("{title} of {}", run.loop_name), body).await
}

pub(super) async fn transcript(visitor: Visitor, Path(run): Path<String>) -> Shown {
    Ok(transcript::show(&visitor, &find(&visitor, &run).await?).await?.into_response())
}

pub(super) async fn artifact(visitor: Visitor, Path((run, name)): Path<(String, String)>) -> Shown {
    Ok(download_of(artifacts::open(&visitor.app, find(&visitor, &run).await?.id, &name, 0).await?))
}

pub(super) async fn cancel(visitor: Visitor, Path(run): Path<String>) -> Shown {
    let run: RunId = id(&run, "run")?;
    runs::cancel(&visitor.app, &visitor.caller, run).await?;
    go_to(&format!("/runs/{run}"))
}

pub(super) async fn redeliver(visitor: Visitor, Path(run): Path<String>) -> Shown {
    let run: RunId = id(&run, "run")?;
    runs::redeliver(&visitor.app, &visitor.caller, run).await?;
    go_to(&format!("/runs/{run}"))
}

/// Once it has finished.
pub(super) fn length(run: &Run) -> Option<String> {
    Some(show_duration(run.finished_at?.duration_since(run.started_at?).unsigned_abs()))
}

async fn find(visitor: &Visitor, run: &str) -> Result<Run> {
    Ok(runs::find(&visitor.app, &visitor.caller, id(run, "run")?).await?)
}

fn download_path(run: RunId, artifact: &str) -> String {
    format!("/runs/{run}/artifacts/{}", in_url(artifact))
}

fn glance(visitor: &Visitor, run: &Run) -> Markup {
    let text = |text: &Option<String>| text.as_ref().map(|text| html! { span.clamp { (text) } });
    let spend = &run.spend;
    let deliveries = html! { @for it in &run.deliveries { div { (outside_link(&it.url, &spaced(it.kind))) } } };
    facts([
        (
            "Fired",
            Some(
                html! { (visitor.when(run.created_at)) @if let Some(source) = run.source { span.quiet { " by " (cause(source)) } } },
            ),
        ),
        ("Took", length(run).map(|length| html! { (length) })),
        ("Attempts", Some(html! { (run.attempts) })),
        (
            "Spend",
            Some(
                html! { (spend.cost()) small { (show_count(spend.tokens)) " tokens in " (counted(spend.calls, "call")) } },
            ),
        ),
        ("Agent", text(&run.agent)),
        ("Model", text(&run.model)),
        ("Base commit", run.base_commit.as_ref().map(|commit| html! { code { (format!("{commit:.10}")) } })),
        ("Worker", text(&run.worker)),
        (
            "Metric",
            run.metric.map(|metric| html! { (metric.before) @if let Some(after) = metric.after { " → " (after) } }),
        ),
        (
            "Inputs",
            run.inputs
                .iter()
                .next()
                .map(|_| html! { @for (name, value) in &run.inputs { .clamp { (name) ": " (value) } } }),
        ),
        ("Delivered", run.deliveries.first().map(|_| deliveries)),
    ])
}

async fn results(visitor: &Visitor, run: &Run) -> Result<Markup> {
    let check = |(index, CheckResult { command, passed, exit_code, output, on_base }): (usize, &CheckResult)| {
        html! {
            details.row id={ "check-" (index) } open[!passed] {
                summary { (badge(if *passed { "passed" } else { "failed" })) code.clamp { (command) } @if !passed { span.quiet { "exit " (exit_code) } } }
                @if let Some(on_base) = on_base.filter(|_| !passed) { p.note { (sentence(on_base.meaning())) } }
                pre { @if output.is_empty() { "It printed nothing." } @else { (output) } }
            }
        }
    };
    let evidence = run.evidence.in_words();
    Ok(html! {
        @if !run.summary.is_empty() { section { h2 { "The agent's summary" } .card { (prose(&run.summary)) } } }
        @if !run.checks.is_empty() { section { h2 { "Checks" } .card.flush { @for it in run.checks.iter().enumerate() { (check(it)) } } } }
        @if !evidence.is_empty() { section { h2 { "Evidence" } .card { @for finding in &evidence { p { (sentence(finding)) } } } } }
        @if let Some(review) = &run.review {
            section { h2 { "Review " @if let Some(verdict) = review.verdict { (badge(verdict)) } } .card { (prose(&review.summary)) } }
        }
        @if let Some(patch) = run.artifacts.iter().find(|it| it.name == PATCH) { section { (diff::show(visitor, run, patch).await?) } }
    })
}

fn leavings(run: &Run) -> Markup {
    let artifact = |Artifact { name, kind, bytes, made_by }: &Artifact| {
        let link = html! { a href=(download_path(run.id, name)) download { (name) } };
        [link, html! { (spaced(kind)) }, html! { (show_size(*bytes)) }, html! { span.clamp { (made_by) } }]
    };
    html! {
        @if !run.refused_hosts.is_empty() {
            section {
                h2 { "Refused hosts" }
                p.quiet { "The agent tried to reach these. The loop's " code { "network" } " says which it may." }
                (table(["Host", "Tries"], run.refused_hosts.iter().map(|it| [html! { code { (it.host) } }, html! { (it.count) }])))
            }
        }
        @if !run.artifacts.is_empty() { section { h2 { "Artifacts" } (table(["Name", "Kind", "Size", "Made by"], run.artifacts.iter().map(artifact))) } }
    }
}
