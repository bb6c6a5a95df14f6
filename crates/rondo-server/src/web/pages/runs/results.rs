//! The sections of a run's page that show how its result was judged, and what else it has left.

use maud::{Markup, html};
use rondo_app::runs::StoredRun;
use rondo_core::{
    outcome::Outcome,
    run::{
        Artifact, Run, RunStatus,
        evidence::{CheckResult, Evidence},
    },
    units::show_size,
};

use super::downloads::download_path;
use crate::web::shared::{
    components::{badge, output, sentence, table, toned_badge},
    markdown::markdown,
    words,
};

/// Renders what Rondo found out itself: the checks, the tests on other trees, the metric and the review.
pub(super) fn evidence(run: &Run, stored: &StoredRun) -> Markup {
    let has_begun = run.attempts > 0 && !run.status.is_at_work();
    let mut not_run =
        if has_begun || !run.checks.is_empty() { stored.progress.due_checks(&stored.definition) } else { Vec::new() };
    not_run.retain(|command| run.checks.iter().all(|check| check.command != *command));
    let findings = findings(run.evidence);
    if run.checks.is_empty() && not_run.is_empty() && run.review.is_none() && run.metric.is_none() {
        return html! {};
    }
    html! {
        section #evidence {
            h2 { "Evidence" }
            .card.flush {
                @for (index, result) in run.checks.iter().enumerate() { (check(index, result)) }
                @for command in &not_run { .item { (toned_badge("skipped", "Not run")) code.clamp { (command) } } }
                @for (is_good, finding) in findings {
                    .item {
                        (if is_good { toned_badge("passed", "Tests") } else { toned_badge("attention", "Tests") })
                        span { (sentence(finding)) }
                    }
                }
                @if let Some(metric) = run.metric {
                    .item { (badge("metric")) span { (metric.before) @if let Some(after) = metric.after { " → " (after) } } }
                }
                @if let Some(review) = &run.review {
                    details.item #review open {
                        summary { (review.verdict.map_or(badge("comment"), badge)) span.clamp { "Review by " (review.reviewer) } }
                        div { (markdown(&review.summary)) }
                    }
                }
            }
        }
    }
}

/// Renders the agent's summary. A question is shown with the verdict instead.
pub(super) fn account(run: &Run) -> Markup {
    let is_trusted = run.outcome == Some(Outcome::Verified) || run.status == RunStatus::Waiting;
    html! { @if !run.summary.is_empty() && run.outcome != Some(Outcome::NeedsInput) && !run.status.is_at_work() {
        section #summary {
            h2 { "The agent's summary" @if !is_trusted { span.quiet { "Its own words, which Rondo has not confirmed" } } }
            .card.limited tabindex="0" { (markdown(&run.summary)) }
        }
    } }
}

pub(super) fn hosts_and_artifacts(run: &Run) -> Markup {
    let artifact = |Artifact { name, kind, bytes, made_by, .. }: &Artifact| {
        let link = html! { a href=(download_path(run.id, name)) download { (name) } };
        [
            link,
            html! { (words::of_status(&kind.to_string())) },
            html! { (show_size(*bytes)) },
            html! { span.clamp { (made_by) } },
        ]
    };
    html! {
        @if !run.refused_hosts.is_empty() {
            section #hosts {
                h2 {
                    "Refused hosts" span.quiet {
                        "The agent tried to reach these, and the loop's " code { "network" } " does not allow them"
                    }
                }
                (table(["Host", "Tries"], run.refused_hosts.iter().map(|refused| [html! { code { (refused.host) } }, html! { (refused.count) }])))
            }
        }
        @if !run.artifacts.is_empty() {
            section #artifacts {
                h2 { "Downloads" } (table(["Name", "Kind", "Size", "Made by"], run.artifacts.iter().map(artifact)))
            }
        }
    }
}

fn check(index: usize, CheckResult { command, passed, exit_code, output: printed, on_base }: &CheckResult) -> Markup {
    html! {
        details.item id={ "check-" (index) "-" (passed) } open[!passed] {
            summary {
                (badge(if *passed { "passed" } else { "failed" })) code.clamp { (command) }
                @if !passed { span.quiet { "exit code " (exit_code) } }
            }
            div {
                @if let Some(on_base) = on_base.filter(|_| !passed) { p { (sentence(on_base.meaning())) "." } }
                @if printed.is_empty() { p.quiet { "It printed nothing." } } @else { (output("The check's output", printed)) }
            }
        }
    }
}

/// Gives each finding with whether it speaks for the change.
fn findings(evidence: Evidence) -> impl Iterator<Item = (bool, &'static str)> {
    evidence.old_tests_pass.into_iter().chain(evidence.new_tests_fail_on_base).zip(evidence.in_words())
}
