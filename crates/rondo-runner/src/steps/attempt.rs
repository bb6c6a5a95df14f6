//! One attempt: the agent gets its prompt, and works until it ends or is ended.

use std::{collections::BTreeSet, fs, path::Path};

use rondo_agents::{AgentCommand, TurnOutcome};
use rondo_core::{
    definition::Form,
    events::Subject,
    outcome::{Ending, Reason},
    run::{
        progress::{Progress, StepReport},
        prompt::{Briefing, SKILLS, prompt},
    },
    text,
};
use rondo_sandbox::{Spec, remove_tree};
use rondo_store as store;

use super::{Halt, Steps, agent_name, turn::Role};
use crate::{
    outputs::RESULT,
    tools,
    workspace::{OUT, PROMPT, Space},
};

impl Steps<'_> {
    pub(crate) async fn attempt(&self, progress: &Progress) -> Result<StepReport, Halt> {
        let definition = &self.run.definition;
        let workspace = &self.workspace;
        let installed = self.installed(self.outfit().agent.as_ref()).await?;
        // An earlier attempt's claim says nothing about this one.
        remove_tree(&workspace.out().join(RESULT)).await?;
        remove_tree(&workspace.report()).await?;
        self.lay_out().await?;
        let prompt = prompt(definition, &self.briefing().await?, progress, self.runner.app.now());
        self.runner.sandboxes.write_file(&workspace.prompt(), &prompt)?;
        let name = agent_name(self.outfit().agent.as_ref());
        self.journal.step(&format!("Attempt {} of {}: {name}", progress.attempts, definition.limits.run.attempts));
        let mut servers = self.own_tools(false, workspace.report()).await?;
        self.add_connectors(&mut servers).await?;

        let spec = self.with_prompt(self.sandbox_for(Space::Agent), &workspace.out());
        let launch =
            |conversation| AgentCommand { config: &definition.agent, installed: installed.as_ref(), conversation };
        let mut restarts = 0;
        let mut edited_files = BTreeSet::new();
        let pass = loop {
            let earlier = fs::read_to_string(workspace.conversation()).ok().filter(|id| !id.is_empty());
            let resuming = AgentCommand { conversation: earlier.as_deref(), ..launch(None) };
            let mut pass = self.turn(spec.clone(), Role::Agent, resuming, servers.clone()).await?;
            if earlier.is_some() && pass.turn.conversation.is_none() && pass.interruption.is_none() {
                self.journal.step("Starting a new conversation, as the earlier one cannot be resumed");
                pass = self.turn(spec.clone(), Role::Agent, launch(None), servers.clone()).await?;
            }
            edited_files.append(&mut pass.turn.edited_files);
            // The agent resumes its conversation, so any answer from a model is progress and resets the count.
            restarts = if pass.has_answer { 0 } else { restarts };
            if !self.wait_to_restart(&definition.agent, &pass, restarts).await? {
                break pass;
            }
            restarts += 1;
        };
        Ok(self.report_of(TurnOutcome { edited_files, ..pass.turn }, pass.interruption))
    }

    fn report_of(&self, turn: TurnOutcome, interruption: Option<Ending>) -> StepReport {
        let TurnOutcome {
            mut summary,
            failure,
            last_words,
            denied_tools,
            stopped_by,
            message_to_user,
            edited_files,
            ..
        } = turn;
        let rejection = self.journal.rejection().map(|rejection| rejection.ending);
        let mut failure = match interruption {
            Some(Ending { reason: Reason::Stalled, detail }) if !last_words.is_empty() => {
                Some(Reason::Stalled.because(format!("{detail}, after: {last_words}")))
            }
            Some(ending) => Some(ending),
            None => failure.map(|failure| rejection.unwrap_or(Reason::AgentError.because(failure))),
        };
        let denied = (!denied_tools.is_empty())
            .then(|| format!("the agent was denied these tools: {}", denied_tools.join(", ")));
        let stopped =
            stopped_by.filter(|_| failure.is_none()).map(|cause| format!("the agent was stopped early ({cause})"));
        let mut obstacle = None;
        for cause in denied.into_iter().chain(stopped) {
            self.journal
                .note(format!("{cause}; the repository's .claude/settings.json or its hooks may be the reason"));
            obstacle = Some(Reason::AgentError.because(format!("{cause}, and it changed and made nothing")));
        }
        if let Some(message) = message_to_user {
            let asked = Reason::AgentAsked.because(format!("the agent asked: {}", text::one_line(&message, 300)));
            if message.contains(['?', '？', '؟']) {
                failure.get_or_insert(asked);
                summary = format!("{message}\n\n{summary}");
            } else {
                self.journal.note(format!("the agent sent a message while it worked: {message}"));
                obstacle = Some(asked);
            }
        }
        StepReport::Attempted { summary, failure, obstacle, edited_files }
    }

    pub(super) async fn briefing(&self) -> Result<Briefing, Halt> {
        let app = &self.runner.app;
        let mut briefing = Briefing {
            payloads: store::runs::fires::payloads(&mut app.read(), self.run.id).await?,
            inputs: self.run.inputs.clone(),
            ..Briefing::default()
        };
        if self.run.definition.deliver.form == Form::PullRequest {
            briefing.pulls = store::delivery::pulls::unmerged(&mut app.read(), self.run.loop_id).await?;
            briefing.continues = self.run.base.iter().flat_map(|base| &base.parts).find_map(|part| part.continues);
        }
        if let Some(Subject::FollowUp { repo, number }) = &self.run.subject {
            briefing.is_follow_up = true;
            // So that it knows which issue the work was for.
            if let Some(pull) = briefing.pulls.iter().find(|pull| pull.repo == *repo && pull.number == Some(*number)) {
                briefing.payloads.splice(..0, store::runs::fires::payloads(&mut app.read(), pull.run_ids[0]).await?);
            }
        }
        if let Some(context) = &self.run.definition.equipment.context {
            briefing.context = Some(tools::document(app, &self.run, &context.name).await?);
            if let Some(canvas) = &context.canvas {
                briefing.canvas = Some(tools::document(app, &self.run, canvas).await?);
            }
        }
        Ok(briefing)
    }

    pub(super) fn with_prompt(&self, spec: Spec, out: &Path) -> Spec {
        let skills = self.outfit().skills.iter();
        let spec = skills.fold(spec, |spec, (name, folder)| spec.read_only(folder, &format!("{SKILLS}/{name}")));
        let spec = spec.read_only(self.workspace.prompt(), PROMPT).writable(out, OUT);
        Spec { stdin: Some(PROMPT.into()), ..spec }.env("RONDO_PROMPT", PROMPT).env("RONDO_OUT", OUT)
    }
}
