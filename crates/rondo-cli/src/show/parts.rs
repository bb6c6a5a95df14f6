//! A run's stages and candidates, for a person: a line for each, with how it ended and what it cost.

use console::{StyledObject, style};
use rondo_core::{
    run::{CandidateResult, PartStatus, Run, Spend, StageResult},
    text::one_line,
};

use super::output::out;

/// Prints nothing for a run that had only one agent.
pub(super) fn stages_and_candidates(run: &Run) {
    let has_stages = run.stages.len() > 1;
    if has_stages || !run.candidates.is_empty() {
        out("");
    }
    for stage in &run.stages {
        if has_stages {
            out(format_args!("  {}", stage_line(stage)));
        }
        for candidate in run.candidates.iter().filter(|candidate| candidate.stage == stage.name) {
            out(format_args!("  {}{}", if has_stages { "  " } else { "" }, candidate_line(candidate)));
        }
    }
}

fn stage_line(stage: &StageResult) -> String {
    let agent = stage.agent.as_ref().map(|agent| format!(" ({agent})")).unwrap_or_default();
    let detail = stage.detail.as_ref().filter(|_| stage.agent.is_none() && stage.status == PartStatus::Passed);
    let status = detail.cloned().unwrap_or_else(|| stage.status.in_words());
    format!(
        "{} {}",
        mark(stage.status),
        one_line(&format!("{}{agent}: {status}{}", stage.name, cost(&stage.spend)), 300)
    )
}

fn candidate_line(candidate: &CandidateResult) -> String {
    let CandidateResult { number, agent, why, spend, .. } = candidate;
    let why = why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    let line = format!("candidate {number} ({agent}) {}{why}{}", candidate.standing(), cost(spend));
    let has_lost = candidate.status == PartStatus::Passed && !candidate.won;
    format!("{} {}", if has_lost { style('•') } else { mark(candidate.status) }, one_line(&line, 800))
}

fn cost(spend: &Spend) -> String {
    if spend.calls == 0 { String::new() } else { format!(" · {}", spend.cost()) }
}

fn mark(status: PartStatus) -> StyledObject<char> {
    match status {
        PartStatus::Passed => style('✓'),
        PartStatus::Failed => style('✗').red(),
        PartStatus::Waiting | PartStatus::NeedsInput | PartStatus::Stopped => style('•').yellow(),
        PartStatus::Pending | PartStatus::Running | PartStatus::NothingToDo | PartStatus::Skipped => style('•').dim(),
    }
}
