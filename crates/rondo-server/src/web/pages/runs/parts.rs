//! The sections of a run's page that show its stages and its candidates, while it goes on and afterwards.

use maud::{Markup, html};
use rondo_core::{
    definition::StageKind,
    run::{BY_CANDIDATE, CandidateResult, PATCH, Run, Spend, StageResult, TRANSCRIPT},
    text::counted,
};

use super::downloads::download_path;
use crate::web::shared::{
    components::{badge, sentence, size_of},
    markdown::markdown,
};

pub(super) fn stages_and_candidates(run: &Run) -> Markup {
    html! {
        @if run.stages.len() > 1 {
            section #stages {
                h2 { "Stages" }
                .card.flush { @for (index, own) in run.stages.iter().enumerate() { (stage(index, own)) } }
            }
        }
        @if !run.candidates.is_empty() {
            section #candidates { h2 { "Candidates" } .card.flush { @for own in &run.candidates { (candidate(run, own)) } } }
        }
    }
}

fn stage(index: usize, stage: &StageResult) -> Markup {
    html! {
        details.item.part id={ "stage-" (index) } {
            summary {
                (badge(stage.status))
                span.title { (stage.name) }
                @if let Some(name) = &stage.agent { (agent(name, stage.model.as_deref())) }
                @if stage.kind == StageKind::Approval { span.quiet { "a person's approval" } }
                (figures(stage.attempts, &stage.spend))
            }
            div {
                p.quiet { (sentence(stage.detail.as_deref().unwrap_or("it has not ended"))) }
                @if !stage.summary.is_empty() { (markdown(&stage.summary)) }
            }
        }
    }
}

fn candidate(run: &Run, candidate: &CandidateResult) -> Markup {
    let CandidateResult { number, changes, .. } = candidate;
    let download = |name: &str, label: &str| {
        let name = format!("{BY_CANDIDATE}/{number}/{name}");
        html! {
            @if run.artifacts.iter().any(|it| it.name == name) {
                a.button.small href=(download_path(run.id, &name)) download { (label) }
            }
        }
    };
    html! {
        details.item.part id={ "candidate-" (number) } {
            summary {
                (badge(candidate.standing().replace(' ', "_")))
                span.title { "Candidate " (number) @if run.stages.len() > 1 { " of " (candidate.stage) } }
                (agent(&candidate.agent, candidate.model.as_deref()))
                (size_of(changes))
                (figures(candidate.attempts, &candidate.spend))
                @if let Some(why) = candidate.why.as_ref().or(candidate.detail.as_ref()) { small { (sentence(why)) } }
            }
            div {
                @for finding in candidate.evidence.in_words() { p.quiet { (sentence(finding)) } }
                @for note in &candidate.notes { p.note { (sentence(note)) } }
                @if !candidate.summary.is_empty() { p.quiet { "Its own summary:" } (markdown(&candidate.summary)) }
                .actions { (download(PATCH, "Its patch")) (download(TRANSCRIPT, "Its transcript")) }
            }
        }
    }
}

fn agent(name: &str, model: Option<&str>) -> Markup {
    html! { span.quiet.clamp { (name) @if let Some(model) = model { ", " (model) } } }
}

fn figures(attempts: u64, spend: &Spend) -> Markup {
    html! {
        @if attempts > 1 { span.quiet { (counted(attempts, "attempt")) } }
        @if spend.calls > 0 { span.quiet { (spend.cost()) } }
    }
}
