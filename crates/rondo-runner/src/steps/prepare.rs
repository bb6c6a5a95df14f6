//! Gets everything ready for the first attempt: the equipment, the workspace, `setup` and `only_if`.

use rondo_core::{
    definition::Builtin,
    outcome::Reason,
    run::progress::{InstalledResources, Prepared, Progress, StepReport},
    text::{self, clues::ErrorLines},
};
use rondo_sandbox::remove_tree;

use super::{Halt, Ran, Steps, agent_name, check::Tree};
use crate::workspace::Space;

impl Steps<'_> {
    pub(crate) async fn prepare(&self) -> Result<StepReport, Halt> {
        let definition = &self.run.definition;
        let outfit = self.set_up_workspace().await?;
        for line in &definition.only_if {
            let ran = self.shell(self.sandbox_for(Space::Agent), "Only if", line).await?;
            match ran.code {
                0 => {}
                // A command that is mistyped or crashes would otherwise make the loop skip its work for ever, in silence.
                126.. => {
                    return Err(Halt::Ended(Reason::SetupFailed.because(failure(line, &ran, &ErrorLines::default()))));
                }
                _ => return Err(Halt::Ended(Reason::OnlyIf.because(failure(line, &ran, &ErrorLines::default())))),
            }
        }
        self.remember_setup().await?;
        self.note_ignored_settings().await?;
        let mut before = None;
        if let Some(metric) = &definition.metric {
            self.build_check_space(Tree::Base, &Progress::default()).await?;
            before =
                Some(self.read_metric(metric).await?.map_err(|cause| Halt::Ended(Reason::SetupFailed.because(cause)))?);
        }
        let agent = agent_name(outfit.agent.as_ref());
        let enforcement = self.runner.sandboxes.enforcement();
        Ok(StepReport::Prepared(Box::new(Prepared { agent, enforcement, installed: outfit.clone() }), before))
    }

    pub(super) async fn set_up_workspace(&self) -> Result<&InstalledResources, Halt> {
        if let Some(base) = &self.run.base {
            self.journal.step(&format!("Checking out {:.10}", base.commit));
            self.needed(self.runner.app.mirrors.fetch(base)).await?;
            if self.runner.app.mirrors.lacks_target(base).await {
                let cause = "the partial clone could not get the files of its default branch from its remote";
                self.journal.note(format!("{cause}, so the workspace lacks that branch"));
            }
            if !base.workdir.is_empty() && !self.runner.app.mirrors.has_folder(base, &base.workdir).await {
                return Err(Halt::Ended(
                    Reason::SetupFailed.because(format!("the commit has no folder {}", base.workdir)),
                ));
            }
        }
        let outfit = self.equip().await?;
        let outfit = InstalledResources { setup: self.setup_key(&outfit).await?, ..outfit };
        let outfit = self.outfit.get_or_init(|| outfit);
        self.write_launch_files().await?;
        self.make_workspace().await?;
        self.lay_out().await?;

        self.set_up("Setup", &self.own_setup()).await?;
        Ok(outfit)
    }

    /// The built-in agents get only the MCP servers that the loop names, which a repository's owner may not expect.
    async fn note_ignored_settings(&self) -> Result<(), Halt> {
        let (Some(base), Some(agent)) = (&self.run.base, self.run.definition.agent.builtin()) else { return Ok(()) };
        let (file, remedy) = match agent {
            Builtin::Claude => (".mcp.json", "the loop's `connectors` give the agent MCP servers"),
            Builtin::Codex => (".codex/config.toml", "the loop's `model`, `effort` and `connectors` set up the agent"),
        };
        let in_workdir = format!("{}/{file}", base.workdir);
        for path in self.runner.app.mirrors.paths(base, &[file, in_workdir.trim_start_matches('/')]).await? {
            self.journal.note(format!("the repository's {path} is not used; {remedy}"));
        }
        Ok(())
    }

    async fn make_workspace(&self) -> Result<(), Halt> {
        let workspace = &self.workspace;
        let sandboxes = &self.runner.sandboxes;
        let setup = &self.outfit().setup;
        for leftover in [workspace.space(Space::Agent), workspace.space(Space::Clean), workspace.vault()] {
            remove_tree(&leftover).await?;
        }
        match setup {
            Some(key) => self.restore_or_run_setup(key).await?,
            None => workspace.make(Space::Agent, sandboxes)?,
        }
        [workspace.out(), workspace.vault()].iter().try_for_each(|folder| sandboxes.make_folder(folder))?;
        match (setup, &self.run.base) {
            (Some(_), _) => self.build(workspace.for_script("prepare_on_setup", Space::Agent)).await,
            (None, Some(_)) => self.build(workspace.for_script("prepare", Space::Agent)).await,
            (None, None) => Ok(()),
        }
    }

    pub(super) async fn set_up(&self, purpose: &str, lines: &[String]) -> Result<(), Halt> {
        let mut earlier = ErrorLines::default();
        for line in lines {
            let ran = self.shell(self.sandbox_for(Space::Agent), purpose, line).await?;
            if ran.code != 0 {
                return Err(Halt::Ended(Reason::SetupFailed.because(failure(line, &ran, &earlier))));
            }
            earlier.append(ran.clues);
        }
        Ok(())
    }

    pub(super) async fn remember_setup(&self) -> Result<(), Halt> {
        let workspace = &self.workspace;
        let definition = &self.run.definition;
        let is_uncached = self.outfit().setup.is_some() && self.cached_setup().is_none();
        if self.own_setup().is_empty() && definition.only_if.is_empty() && !is_uncached {
            return Ok(());
        }
        self.build(self.with_layout(workspace.for_script("record_baseline", Space::Agent))).await?;
        if !definition.checks.is_empty() || definition.metric.is_some() || definition.reviewer.is_some() {
            workspace.make(Space::Clean, &self.runner.sandboxes)?;
            let copy = workspace.for_script("copy_space", Space::Clean);
            self.build(copy.read_only(workspace.space(Space::Agent), "/rondo/from")).await?;
        }
        Ok(())
    }
}

/// `earlier` has the clues in the output of the lines before it.
fn failure(line: &str, ran: &Ran, earlier: &ErrorLines) -> String {
    let said = ran.clues.explain(earlier, &ran.output);
    format!(
        "`{}` exited with {}{}{said}",
        text::one_line(line, 200),
        ran.code,
        if said.is_empty() { "" } else { ":\n" }
    )
}
