//! Makes one attempt: the agent gets its prompt, and works until it ends or is ended.

use std::{collections::BTreeSet, fs};

use rondo_agents::{AgentCommand, TurnOutcome};
use rondo_core::{
    outcome::{Ending, Reason},
    run::{
        progress::{Progress, StepReport},
        prompt::prompt,
    },
    text,
};
use rondo_environments::services::ServiceNeed;
use rondo_sandbox::remove_tree;

use super::{
    prompt::{gather_briefing, with_prompt},
    role::Role,
    servers::{add_connectors, own_servers},
    turn::{run_turn, wait_to_restart},
};
use crate::{
    steps::{
        commands::sandbox_with,
        context::RunContext,
        error::StepError,
        install::{agent_name, install_agent},
        layout::copy_layout_in,
    },
    workspace::{RESULT, Space},
};

pub(crate) async fn attempt(context: &RunContext<'_>, progress: &Progress) -> Result<StepReport, StepError> {
    let definition = &context.run.definition;
    let workspace = &context.workspace;
    let installed = install_agent(context, context.installed().agent.as_ref()).await?;
    // After a crash the prompt is still there, and after a move to another worker the patch is.
    let has_begun = workspace.prompt().exists() || workspace.vault().join("patch").exists();
    // The result that an earlier attempt reported says nothing about this one.
    remove_tree(&workspace.out().join(RESULT)).await?;
    remove_tree(&workspace.report()).await?;
    copy_layout_in(context).await?;
    let prompt = prompt(definition, &gather_briefing(context).await?, progress, context.runner.app.now());
    context.runner.sandboxes.write_file(&workspace.prompt(), &prompt)?;
    let name = agent_name(context.installed().agent.as_ref());
    context.journal.step(&format!("Attempt {} of {}: {name}", progress.attempts, definition.limits.run.attempts));
    // Once the agent has been at work, it may have broken a service, and must be able to mend it.
    let later_sandbox = sandbox_with(context, Space::Agent, ServiceNeed::ThoseThatStart);
    let sandbox = if has_begun { later_sandbox.clone() } else { sandbox_with(context, Space::Agent, ServiceNeed::All) };
    let mut servers = own_servers(context, Role::Agent).await?;
    add_connectors(context, &mut servers, &sandbox).await?;

    let mut spec = with_prompt(context, sandbox, &workspace.out());
    let command =
        |conversation| AgentCommand { config: &definition.agent, installed: installed.as_ref(), conversation };
    let mut restarts = 0;
    let mut edited_files = BTreeSet::new();
    let turn = loop {
        let earlier = fs::read_to_string(workspace.conversation()).ok().filter(|id| !id.is_empty());
        let resuming = AgentCommand { conversation: earlier.as_deref(), ..command(None) };
        let mut turn = run_turn(context, spec.clone(), Role::Agent, resuming, servers.clone()).await?;
        if earlier.is_some() && turn.outcome.conversation.is_none() && turn.interruption.is_none() {
            context.journal.step("Starting a new conversation, as the earlier one cannot be resumed");
            turn = run_turn(context, spec.clone(), Role::Agent, command(None), servers.clone()).await?;
        }
        edited_files.append(&mut turn.outcome.edited_files);
        // The agent resumes its conversation, so any answer from a model is progress and resets the count.
        restarts = if turn.has_answer { 0 } else { restarts };
        if !wait_to_restart(context, &definition.agent, &turn, restarts).await? {
            break turn;
        }
        restarts += 1;
        spec = with_prompt(context, later_sandbox.clone(), &workspace.out());
    };
    Ok(report_of(context, TurnOutcome { edited_files, ..turn.outcome }, turn.interruption))
}

/// Turns the way in which the agent's turn ended into the step's report.
fn report_of(context: &RunContext<'_>, outcome: TurnOutcome, interruption: Option<Ending>) -> StepReport {
    let TurnOutcome {
        mut summary, failure, last_words, denied_tools, stopped_by, message_to_user, edited_files, ..
    } = outcome;
    let rejection = context.journal.rejection().map(|rejection| rejection.ending);
    let mut failure = match interruption {
        Some(Ending { reason: Reason::Stalled, detail }) if !last_words.is_empty() => {
            Some(Reason::Stalled.because(format!("{detail}, after: {last_words}")))
        }
        Some(ending) => Some(ending),
        None => failure.map(|failure| rejection.unwrap_or(Reason::AgentError.because(failure))),
    };
    let denied =
        (!denied_tools.is_empty()).then(|| format!("the agent was denied these tools: {}", denied_tools.join(", ")));
    let stopped =
        stopped_by.filter(|_| failure.is_none()).map(|cause| format!("the agent was stopped early ({cause})"));
    let mut obstacle = None;
    for cause in denied.into_iter().chain(stopped) {
        context.journal.note(format!("{cause}; the repository's .claude/settings.json or its hooks may be the reason"));
        obstacle = Some(Reason::AgentError.because(format!("{cause}, and it changed and made nothing")));
    }
    if let Some(message) = message_to_user {
        let asked = Reason::AgentAsked.because(format!("the agent asked: {}", text::one_line(&message, 300)));
        if message.contains(['?', '？', '؟']) {
            failure.get_or_insert(asked);
            summary = format!("{message}\n\n{summary}");
        } else {
            context.journal.note(format!("the agent sent a message while it worked: {message}"));
            obstacle = Some(asked);
        }
    }
    StepReport::Attempted { summary, failure, obstacle, edited_files }
}
