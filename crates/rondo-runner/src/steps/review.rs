//! Has a second agent judge the result. It works on a copy, so it cannot change what it judges.

use std::path::Path;

use rondo_agents::AgentCommand;
use rondo_core::{
    definition::Reviewer,
    outcome::Reason,
    run::{
        Review, ReviewVerdict,
        event::Event,
        progress::{Progress, StepReport},
        prompt::review_prompt,
    },
};
use rondo_sandbox::remove_tree;

use super::{
    Halt, Steps, agent_name,
    check::Tree,
    turn::{Finished, Role},
};
use crate::{journal::Rejected, outputs::Outputs, workspace::Space};

const PATCH: &str = "/rondo/changes.patch";
const MADE: &str = "/rondo/made";

impl Steps<'_> {
    pub(crate) async fn review(&self, reviewer: &Reviewer, progress: &Progress) -> Result<StepReport, Halt> {
        let workspace = &self.workspace;
        let name = agent_name(self.outfit().reviewer.as_ref());
        let out = workspace.space(Space::Check).join("out");
        let mut restarts = 0;
        let Finished { mut turn, interruption, .. } = loop {
            self.journal.step(&format!("Review: {name}"));
            let pass = self.run_reviewer(reviewer, &out, progress).await?;
            if !self.wait_to_restart(&reviewer.agent, &pass, restarts).await? {
                break pass;
            }
            restarts += 1;
        };
        if let Some(ending) = interruption {
            return Err(Halt::Ended(ending));
        }
        if let Some(Rejected { ending, park }) = self.journal.rejection().filter(|_| turn.failure.is_some()) {
            // A served run waits out a rate limit in the queue, and then has its review again.
            let may_wait = self.run.home.is_served() && park.is_some_and(|park| park.reason == Reason::RateLimited);
            if reviewer.required || may_wait {
                return Err(Halt::Ended(ending));
            }
            turn.failure = Some(ending.detail);
        }

        let said = Outputs::<ReviewVerdict>::read(&out, &workspace.verdict(), &self.journal.mask);
        remove_tree(&workspace.space(Space::Check)).await?;
        said.notes.iter().for_each(|note| self.journal.record(Event::notice(note)));
        Ok(StepReport::Reviewed(Review {
            reviewer: reviewer.agent.role.clone().unwrap_or(name),
            verdict: said.status.and_then(Result::ok).filter(|_| turn.failure.is_none()),
            summary: turn.failure.or(said.summary).unwrap_or(turn.summary),
        }))
    }

    /// Runs it once, on a fresh copy of the result.
    async fn run_reviewer(&self, reviewer: &Reviewer, out: &Path, progress: &Progress) -> Result<Finished, Halt> {
        let workspace = &self.workspace;
        let sandboxes = &self.runner.sandboxes;
        let installed = self.installed(self.outfit().reviewer.as_ref()).await?;
        self.build_check_space(Tree::Result, progress).await?;
        sandboxes.make_folder(out)?;

        let patch = workspace.vault().join("patch");
        if progress.work.changes.files_changed == 0 {
            sandboxes.write_file(&patch, "")?;
        }
        let prompt = review_prompt(&self.run.definition, reviewer, &self.briefing().await?, progress);
        sandboxes.write_file(&workspace.prompt(), &prompt)?;
        let spec = self.sandbox_for(Space::Check).read_only(patch, PATCH).read_only(workspace.out(), MADE);
        let spec = self.with_prompt(spec.env("RONDO_PATCH", PATCH).env("RONDO_MADE", MADE), out);
        let launch = AgentCommand { config: &reviewer.agent, installed: installed.as_ref(), conversation: None };
        remove_tree(&workspace.verdict()).await?;
        self.turn(spec, Role::Reviewer, launch, self.own_tools(true, workspace.verdict()).await?).await
    }
}
