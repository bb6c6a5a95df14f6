//! Gets everything ready for the first attempt: the agent, the workspace, `setup` and `only_if`.

use rondo_agents::Installed;
use rondo_core::{
    definition::Agent,
    progress::{Prepared, Report},
    run::Reason,
    text,
};
use rondo_sandbox::remove_tree;

use super::{Halt, Ran, Steps, agent_name};
use crate::workspace::Space;

impl Steps<'_> {
    pub(crate) async fn prepare(&self) -> Result<Report, Halt> {
        let (definition, workspace, sandboxes) = (&self.run.definition, &self.workspace, &self.engine.sandboxes);
        let installed = self.install(definition.worker.agent.as_ref()).await?;
        for leftover in [workspace.space(Space::Agent), workspace.space(Space::Clean), workspace.vault()] {
            remove_tree(&leftover).await?;
        }
        workspace.make(Space::Agent, sandboxes)?;
        [workspace.out(), workspace.vault()].iter().try_for_each(|folder| sandboxes.make_folder(folder))?;

        if let Some(base) = &self.run.base {
            self.journal.step(&format!("Checking out {:.10}", base.commit));
            self.needed(self.engine.mirrors.fetch(base)).await?;
            self.build(workspace.for_script("prepare", Space::Agent)).await?;
        }
        for line in &definition.setup {
            let ran = self.shell(self.sandbox_for(Space::Agent), "Setup", line).await?;
            if ran.code != 0 {
                return Err(Halt(Reason::SetupFailed.because(failure(line, &ran))));
            }
        }
        for line in &definition.only_if {
            let ran = self.shell(self.sandbox_for(Space::Agent), "Only if", line).await?;
            match ran.code {
                0 => {}
                // A command that is mistyped or crashes would otherwise make the loop skip its work for ever, in silence.
                126.. => return Err(Halt(Reason::SetupFailed.because(failure(line, &ran)))),
                _ => return Err(Halt(Reason::OnlyIf.because(failure(line, &ran)))),
            }
        }
        if !definition.setup.is_empty() || !definition.only_if.is_empty() {
            self.remember_setup().await?;
        }
        let mut before = None;
        if let Some(metric) = &definition.metric {
            self.build_check_space().await?;
            before = Some(self.read_metric(metric).await?.map_err(|cause| Halt(Reason::SetupFailed.because(cause)))?);
        }
        Ok(Report::Prepared(
            Prepared { agent: agent_name(installed.as_ref()), enforcement: sandboxes.enforcement() },
            before,
        ))
    }

    pub(super) async fn install(&self, agent: Option<&Agent>) -> Result<Option<Installed>, Halt> {
        let Some(agent) = agent else { return Ok(None) };
        self.needed(self.engine.installer.ensure(agent, &|event| self.journal.record(event))).await.map(Some)
    }

    /// Waits for something without which the run cannot begin, unless the run is halted first.
    async fn needed<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> Result<T, Halt> {
        let done = tokio::select! {
            done = work => done,
            () = self.control.halted() => Err(anyhow::anyhow!("halted")),
        };
        self.unless_halted()?;
        done.map_err(|error| Halt(Reason::SetupFailed.because(format!("{error:#}"))))
    }

    async fn remember_setup(&self) -> Result<(), Halt> {
        let workspace = &self.workspace;
        self.build(workspace.for_script("record_baseline", Space::Agent)).await?;
        let definition = &self.run.definition;
        if !definition.checks.is_empty() || definition.metric.is_some() || definition.reviewer.is_some() {
            workspace.make(Space::Clean, &self.engine.sandboxes)?;
            let copy = workspace.for_script("copy_space", Space::Clean);
            self.build(copy.read_only(workspace.space(Space::Agent), "/rondo/from")).await?;
        }
        Ok(())
    }
}

fn failure(line: &str, ran: &Ran) -> String {
    let mut last_lines = text::Tail::new(600);
    last_lines.push(&ran.output);
    let said = last_lines.into_text();
    format!(
        "`{}` exited with {}{}{said}",
        text::one_line(line, 200),
        ran.code,
        if said.is_empty() { "" } else { ":\n" }
    )
}
