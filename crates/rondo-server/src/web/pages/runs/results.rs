//! The sections of a run's page that show what it produced and how that was judged.

use anyhow::Result;
use maud::{Markup, html};
use rondo_core::{
    outcome::Outcome,
    run::{Artifact, PATCH, Run, evidence::CheckResult, wording::with_choices},
    units::show_size,
};

use super::{diff, downloads::download_path};
use crate::web::shared::{
    components::{badge, prose, sentence, table, with_spaces},
    visitor::Visitor,
};

/// Renders the agent's summary, the checks, the evidence, the review and the patch, as far as the run has them.
pub(super) async fn results(visitor: &Visitor, run: &Run) -> Result<Markup> {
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
    let heading = if run.outcome == Some(Outcome::NeedsInput) { "The agent's question" } else { "The agent's summary" };
    Ok(html! {
        @if !run.summary.is_empty() { section { h2 { (heading) } .card { (prose(&with_choices(&run.summary, &run.choices))) } } }
        @if !run.checks.is_empty() { section { h2 { "Checks" } .card.flush { @for numbered in run.checks.iter().enumerate() { (check(numbered)) } } } }
        @if !evidence.is_empty() { section { h2 { "Evidence" } .card { @for finding in &evidence { p { (sentence(finding)) } } } } }
        @if let Some(review) = &run.review {
            section { h2 { "Review " @if let Some(verdict) = review.verdict { (badge(verdict)) } } .card { (prose(&review.summary)) } }
        }
        @if let Some(patch) = run.artifacts.iter().find(|artifact| artifact.name == PATCH) { section { (diff::show(visitor, run, patch).await?) } }
    })
}

pub(super) fn hosts_and_artifacts(run: &Run) -> Markup {
    let artifact = |Artifact { name, kind, bytes, made_by, .. }: &Artifact| {
        let link = html! { a href=(download_path(run.id, name)) download { (name) } };
        [link, html! { (with_spaces(kind)) }, html! { (show_size(*bytes)) }, html! { span.clamp { (made_by) } }]
    };
    html! {
        @if !run.refused_hosts.is_empty() {
            section {
                h2 { "Refused hosts" }
                p.quiet { "The agent tried to reach these. The loop's " code { "network" } " says which it may." }
                (table(["Host", "Tries"], run.refused_hosts.iter().map(|refused| [html! { code { (refused.host) } }, html! { (refused.count) }])))
            }
        }
        @if !run.artifacts.is_empty() { section { h2 { "Artifacts" } (table(["Name", "Kind", "Size", "Made by"], run.artifacts.iter().map(artifact))) } }
    }
}
