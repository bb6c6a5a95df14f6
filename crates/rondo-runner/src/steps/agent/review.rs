//! Has a second agent judge the result. The reviewer works on a copy, so it cannot change what it judges.

use rondo_agents::AgentCommand;
use rondo_core::{
    catalog::resources::InstallSpec,
    definition::Reviewer,
    outcome::Reason,
    run::{
        Review, ReviewVerdict,
        event::Event,
        progress::{Progress, StepReport},
        prompt::review_prompt,
    },
};
use rondo_environments::services::ServiceNeed;
use rondo_sandbox::{Spec, remove_tree};

use super::{
    prompt::{gather_briefing, with_prompt},
    role::Role,
    servers::own_servers,
    turn::{Turn, run_turn, wait_to_restart},
};
use crate::{
    logs::Rejected,
    steps::{
        checks::{Tree, build_check_space},
        commands::sandbox_with,
        context::RunContext,
        error::StepError,
        install::install_agent,
    },
    workspace::{Outputs, Space},
};

const PATCH: &str = "/rondo/changes.patch";
const MADE: &str = "/rondo/made";

pub(crate) async fn review(
    context: &RunContext<'_>,
    reviewer: &Reviewer,
    progress: &Progress,
) -> Result<StepReport, StepError> {
    let name = InstallSpec::name_or_command(context.installed().agents.reviewer.as_ref());
    let mut restarts = 0;
    let Turn { mut outcome, interruption, .. } = loop {
        context.journal.step(&format!("Review: {name}"));
        let turn = review_once(context, reviewer, progress).await?;
        if !wait_to_restart(context, &reviewer.agent, &turn, restarts).await? {
            break turn;
        }
        restarts += 1;
    };
    if let Some(ending) = interruption {
        return Err(StepError::Ended(ending));
    }
    if let Some(Rejected { ending, backoff }) = context.journal.rejection().filter(|_| outcome.failure.is_some()) {
        // A served run waits out a rate limit in the queue, and then has its review again.
        let may_wait =
            context.run.home.is_served() && backoff.is_some_and(|backoff| backoff.reason == Reason::RateLimited);
        if reviewer.required || may_wait {
            return Err(StepError::Ended(ending));
        }
        outcome.failure = Some(ending.detail);
    }

    let outputs = read_verdict(context);
    outputs.notes.iter().for_each(|note| context.journal.record(Event::notice(note)));
    Ok(StepReport::Reviewed(Review {
        reviewer: reviewer.agent.role.clone().unwrap_or(name),
        verdict: outputs.status.filter(|_| outcome.failure.is_none()),
        summary: outcome.failure.or(outputs.summary).unwrap_or(outcome.summary),
    }))
}

/// Runs the reviewer once, on a fresh copy of the result.
async fn review_once(context: &RunContext<'_>, reviewer: &Reviewer, progress: &Progress) -> Result<Turn, StepError> {
    let workspace = &context.workspace;
    build_check_space(context, Tree::Result, progress).await?;
    let patch = workspace.vault().join("patch");
    if progress.work.changes.files_changed == 0 {
        context.runner.sandboxes.write_file(&patch, "")?;
    }
    let prompt = review_prompt(&context.run.definition, reviewer, &gather_briefing(context, progress).await?, progress);
    let with_work = |spec: Spec| {
        spec.read_only(patch, PATCH).read_only(workspace.out(), MADE).env("RONDO_PATCH", PATCH).env("RONDO_MADE", MADE)
    };
    run_reviewer(context, reviewer, progress, &prompt, with_work).await
}

/// Runs the reviewer in the checks' workspace, which the caller has built. `with_work` adds what it is to judge.
pub(super) async fn run_reviewer(
    context: &RunContext<'_>,
    reviewer: &Reviewer,
    progress: &Progress,
    prompt: &str,
    with_work: impl FnOnce(Spec) -> Spec,
) -> Result<Turn, StepError> {
    let workspace = &context.workspace;
    let sandboxes = &context.runner.sandboxes;
    let installed = install_agent(context, context.installed().agents.reviewer.as_ref()).await?;
    let out = workspace.space(Space::Check).join("out");
    sandboxes.make_folder(&out)?;
    sandboxes.write_file(&workspace.prompt(), prompt)?;
    // A patch that breaks a service is for the reviewer to judge.
    let spec = with_prompt(context, with_work(sandbox_with(context, Space::Check, ServiceNeed::ThoseThatStart)), &out);
    let command = AgentCommand { config: &reviewer.agent, installed: installed.as_ref(), conversation: None };
    remove_tree(&workspace.verdict()).await?;
    run_turn(context, progress, spec, Role::Reviewer, command, own_servers(context, Role::Reviewer).await?).await
}

/// Reads what the reviewer has just answered.
pub(super) fn read_verdict(context: &RunContext<'_>) -> Outputs<ReviewVerdict> {
    let workspace = &context.workspace;
    Outputs::read(&workspace.space(Space::Check).join("out"), &workspace.verdict(), &context.journal.mask)
}
