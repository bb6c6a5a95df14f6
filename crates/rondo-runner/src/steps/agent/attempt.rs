//! Makes one attempt: the agent gets its prompt, and works until it ends or is ended.

use std::{collections::BTreeSet, fs};

use anyhow::Context;
use rondo_agents::{AgentCommand, Question, TurnOutcome};
use rondo_core::{
    definition::{AgentConfig, StageKind},
    outcome::{Ending, Reason},
    run::{
        progress::{Progress, StepReport},
        prompt::{Briefing, prompt},
    },
    text,
};
use rondo_environments::services::ServiceNeed;
use rondo_sandbox::{Spec, remove_tree};

use super::{
    messages,
    prompt::{gather_briefing, with_prompt},
    role::Role,
    servers::{Servers, add_connectors, own_servers},
    turn::{Turn, run_turn, wait_to_restart},
};
use crate::{
    steps::{
        collect::collecting, commands::sandbox_with, context::RunContext, conversation, error::StepError,
        install::install_agent, layout::copy_layout_in,
    },
    workspace::{RESULT, Space},
};

pub(crate) async fn attempt(context: &RunContext<'_>, progress: &Progress) -> Result<StepReport, StepError> {
    let definition = &context.run.definition;
    let workspace = &context.workspace;
    let config = &progress.agent_of(progress.stage, definition).context("the stage has no agent")?.config;
    let installed = install_agent(context, context.installed().agents.for_agent(config, definition)).await?;
    // After a crash the prompt is still there, and after a move to another worker the patch is.
    let has_begun = workspace.prompt().exists() || workspace.vault().join("patch").exists();
    // The result that an earlier attempt reported says nothing about this one.
    remove_tree(&workspace.out().join(RESULT)).await?;
    remove_tree(&workspace.report()).await?;
    copy_layout_in(context).await?;
    context.journal.step(&title(context, progress, config));
    fs::write(workspace.latest_stage(), progress.stage.to_string())?;
    let is_agent = progress.current_stage(definition).kind == StageKind::Agent;
    if is_agent {
        conversation::claim_for_stage(context, progress, config).await?;
    }
    // Once the agent has been at work, it may have broken a service, and must be able to mend it.
    let later_sandbox = sandbox_with(context, Space::Agent, ServiceNeed::ThoseThatStart);
    let sandbox = if has_begun { later_sandbox.clone() } else { sandbox_with(context, Space::Agent, ServiceNeed::All) };
    let mut servers = own_servers(context, Role::Agent).await?;
    add_connectors(context, &mut servers, &sandbox).await?;

    // With no repository there may be nothing to collect.
    if context.run.base.is_some() {
        context.replace_next_sandbox(context.runner.sandboxes.launch_ahead(&collecting(context)).await);
    }
    let mut spec = sandbox;
    let command = |conversation| AgentCommand { config, installed: installed.as_ref(), conversation };
    let mut restarts = 0;
    let mut edited_files = BTreeSet::new();
    let turn = loop {
        let earlier = fs::read_to_string(workspace.conversation()).ok().filter(|id| is_agent && !id.is_empty());
        let resuming = AgentCommand { conversation: earlier.as_deref(), ..command(None) };
        let mut turn = prompt_and_run(context, progress, spec.clone(), resuming, servers.clone()).await?;
        if earlier.is_some() && turn.outcome.conversation.is_none() && turn.interruption.is_none() {
            context.journal.step("Starting a new conversation, as the earlier one cannot be resumed");
            turn = prompt_and_run(context, progress, spec.clone(), command(None), servers.clone()).await?;
        }
        edited_files.append(&mut turn.outcome.edited_files);
        // The agent resumes its conversation, so any answer from a model is progress and resets the count.
        restarts = if turn.has_answer { 0 } else { restarts };
        if !wait_to_restart(context, config, &turn, restarts).await? {
            break turn;
        }
        restarts += 1;
        spec = later_sandbox.clone();
    };
    if turn.outcome.question.is_some() {
        // The agent may have gone on to report something else, which would hide its question.
        remove_tree(&workspace.out().join(RESULT)).await?;
        remove_tree(&workspace.report()).await?;
    }
    let of_command = |failure: String| {
        failure.replacen("the agent", &format!("the stage `{}`", progress.current_stage(definition).name), 1)
    };
    let failure = turn.outcome.failure.map(|failure| if is_agent { failure } else { of_command(failure) });
    Ok(report_of(context, TurnOutcome { edited_files, failure, ..turn.outcome }, turn.interruption))
}

fn title(context: &RunContext<'_>, progress: &Progress, config: &AgentConfig) -> String {
    let definition = &context.run.definition;
    let stage = progress.current_stage(definition);
    let attempt = progress.attempt_in_words(definition);
    let agent = context.installed().agents.name_of(config, definition);
    match stage.kind {
        _ if definition.stages.len() == 1 || progress.candidate.is_some() => format!("{attempt}: {agent}"),
        StageKind::Command => format!("Stage {}: {}", stage.name, config.name()),
        StageKind::Agent | StageKind::Approval => format!("Stage {}, {}: {agent}", stage.name, attempt.to_lowercase()),
    }
}

/// Writes the prompt, with the messages that the conversation lacks, and runs one turn on it.
async fn prompt_and_run(
    context: &RunContext<'_>,
    progress: &Progress,
    sandbox: Spec,
    command: AgentCommand<'_>,
    servers: Servers,
) -> Result<Turn, StepError> {
    let workspace = &context.workspace;
    let mut briefing =
        Briefing { is_resumed: command.conversation.is_some(), ..gather_briefing(context, progress).await? };
    match command.conversation {
        Some(id) => briefing.messages = messages::not_in_conversation(context, briefing.messages, id).await?,
        None => remove_tree(&workspace.heard_messages()).await?,
    }
    let prompt = prompt(&context.run.definition, &briefing, progress, context.runner.app.now());
    context.runner.sandboxes.write_file(&workspace.prompt(), &prompt)?;
    context.unless_halted()?;
    messages::record_as_taken(context, &briefing.messages).await?;

    let sandbox = with_prompt(context, sandbox, &workspace.out());
    // A connector's sandbox may have the same folders mounted, and must go on seeing what the agent sees.
    let own_folder = context.resources.connectors.is_empty().then(|| workspace.root.clone());
    let sandbox = Spec { own_folder, ..sandbox };
    let turn = run_turn(context, progress, sandbox, Role::Agent, command, servers).await?;
    if turn.outcome.conversation.is_some() && turn.outcome.failure.is_none() && turn.interruption.is_none() {
        let in_prompt = briefing.messages.iter().map(|message| message.id);
        messages::record_as_heard(context, in_prompt.chain(turn.messages.iter().copied()))?;
    }
    Ok(turn)
}

/// Turns the way in which the agent's turn ended into the step's report.
fn report_of(context: &RunContext<'_>, outcome: TurnOutcome, interruption: Option<Ending>) -> StepReport {
    let TurnOutcome {
        mut summary,
        failure,
        last_words,
        denied_tools,
        stopped_by,
        question,
        message_to_user,
        edited_files,
        ..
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
    let asked = |text: &str| Reason::AgentAsked.because(format!("the agent asked: {}", text::one_line(text, 300)));
    let mut choices = Vec::new();
    match (question, message_to_user) {
        (None, Some(text)) if !text.contains(['?', '？', '؟']) => {
            context.journal.note(format!("the agent sent a message while it worked: {text}"));
            obstacle = Some(asked(&text));
        }
        (question, message) => {
            if let Some(question) = question.or(message.map(|text| Question { text, choices: Vec::new() })) {
                failure.get_or_insert(asked(&question.text));
                summary = question.text;
                choices = question.choices;
            }
        }
    }
    StepReport::Attempted { summary, choices, failure, obstacle, edited_files }
}
