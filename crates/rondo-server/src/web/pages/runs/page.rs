//! A run's page: what it is doing, what it changed, and how it was judged.

use anyhow::Result;
use axum::{extract::Path, response::IntoResponse};
use maud::{Markup, html};
use rondo_app::runs;
use rondo_core::{
    identity::access::KeyScope,
    run::{Run, RunStatus},
    text::counted,
    units::{show_count, show_duration},
};

use super::{
    parts::stages_and_candidates,
    results::{hosts_and_artifacts, results},
    steering, transcript,
};
use crate::{
    extract::id,
    web::shared::{
        components::{
            badge, detail_list, external_link, outcome_or_status, run_link, sentence, short_id, source_label,
            with_spaces,
        },
        forms::action_button,
        response::PageResult,
        visitor::Visitor,
    },
};

pub(crate) async fn show(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run = find(&visitor, &run).await?;
    let is_finished = run.status == RunStatus::Finished;
    let title = format!("Run {}", short_id(run.id));
    let stored = runs::load(&visitor.app, run.id).await?;
    let may_redeliver = is_finished && stored.progress.accepted.is_some();
    let is_on_a_forge = stored.base.as_ref().is_some_and(|base| !base.parts.is_empty());
    let may_offer =
        is_on_a_forge && !may_redeliver && run.continued_by.is_none() && runs::ending_if_offered(&stored).is_ok();
    let has_result = is_finished || run.status == RunStatus::Waiting;
    let button = |verb: &str, label, class| action_button(&format!("/runs/{}/{verb}", run.id), label, class, &[], None);
    let talk = html! {
        div #messages .stack data-live { (steering::messages(&visitor, &run)) }
        (steering::reply_form(&visitor, &run))
    };
    let body = html! {
        header #heading .heading data-live data-poll[!is_finished] {
            div {
                p.crumbs { a href="/" { "Loops" } " / " a href={ "/loops/" (run.loop_id) } { bdi { (run.loop_name) } } }
                h1 { (title) " " (badge(outcome_or_status(run.status, run.outcome))) }
                @if let Some(detail) = &run.detail { p.quiet { (sentence(detail)) } }
            }
            .actions { @if visitor.can(KeyScope::Write) {
                @if !is_finished { (button("cancel", "Cancel run", "danger")) }
                @if may_redeliver { (button("redeliver", "Deliver again", "primary")) }
                @if may_offer { (button("deliver", "Offer as a pull request", "")) }
            } }
        }
        div #standing .stack data-live {
            @if let Some(backoff) = &run.backoff { p.alert { "It waits, and tries again " (visitor.relative_time(backoff.until)) ". " (sentence(&backoff.ending().detail)) } }
            @if transcript::is_buffered(&visitor, &run).await? { p.note { "It has printed so much that the rest of its transcript shows only when it ends." } }
            @for message in &run.attention { p.alert { "The agent asks: " (message) } }
            @for note in &run.notes { p.note { (sentence(note)) } }
            (steering::approval(&visitor, &run).await?)
            section.card aria-label="At a glance" { (at_a_glance(&visitor, &run)) }
            (stages_and_candidates(&run))
        }
        // While the agent works, its results go below the transcript, so that the transcript does not move as they arrive.
        @if has_result { div #results .stack data-live { (results(&visitor, &run).await?) } (talk) }
        @if !visitor.is_polling { section { h2 { "Transcript" } (transcript::show(&visitor, &run).await?) } }
        @if !has_result { (talk) div #results .stack data-live { (results(&visitor, &run).await?) } }
        div #leavings .stack data-live { (hosts_and_artifacts(&run)) }
    };
    visitor.page(&format!("{title} of {}", run.loop_name), body).await
}

/// Gives only a piece of the transcript, which is what the script asks for while it follows a run.
pub(crate) async fn transcript_piece(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    Ok(transcript::show(&visitor, &find(&visitor, &run).await?).await?.into_response())
}

/// Formats how long a run took, once it has finished.
pub(crate) fn duration(run: &Run) -> Option<String> {
    Some(show_duration(run.finished_at?.duration_since(run.started_at?).unsigned_abs()))
}

async fn find(visitor: &Visitor, run: &str) -> Result<Run> {
    Ok(runs::find(&visitor.app, &visitor.caller, id(run, "run")?).await?)
}

fn at_a_glance(visitor: &Visitor, run: &Run) -> Markup {
    let text = |text: &Option<String>| text.as_ref().map(|text| html! { span.clamp { (text) } });
    let spend = &run.spend;
    let deliveries = html! { @for delivery in &run.deliveries { div { (external_link(&delivery.url, &with_spaces(delivery.kind))) } } };
    detail_list([
        (
            "Fired",
            Some(
                html! { (visitor.relative_time(run.created_at)) @if let Some(source) = run.source { span.quiet { " by " (source_label(source)) } } },
            ),
        ),
        ("Continues", run.continues.map(run_link)),
        ("Took", duration(run).map(|duration| html! { (duration) })),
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
        (
            "Approved by",
            run.approval.as_ref().and_then(|approval| {
                Some(html! { bdi { (approval.approved_by.as_ref()?) } @if let Some(comment) = &approval.comment { small.clamp { (comment) } } })
            }),
        ),
        ("Delivered", run.deliveries.first().map(|_| deliveries)),
    ])
}
