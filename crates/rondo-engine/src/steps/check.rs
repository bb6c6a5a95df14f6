//! Runs the owner's checks on the exact result, in a workspace that the agent has never touched.

use rondo_core::{
    progress::{Progress, Report},
    run::CheckResult,
};
use rondo_sandbox::remove_tree;

use super::{Halt, Steps};
use crate::workspace::{OUT, Space};

impl Steps<'_> {
    pub(crate) async fn check(&self, progress: &Progress) -> Result<Report, Halt> {
        let (definition, workspace) = (&self.run.definition, &self.workspace);
        remove_tree(&workspace.space(Space::Check)).await?;
        workspace.make(Space::Check, &self.engine.sandboxes)?;
        let clean = Some(workspace.space(Space::Clean)).filter(|clean| clean.exists());
        let build = workspace.for_script("prepare_check", Space::Check);
        self.build(clean.into_iter().fold(build, |spec, clean| spec.read_only(clean, "/rondo/from"))).await?;

        // Otherwise a patch that changes dependencies would be checked against the old ones.
        let setup = definition.setup.iter().filter(|_| progress.work.touches_manifests).map(|line| (line, false));
        let mut results = Vec::new();
        for (line, is_check) in setup.chain(definition.checks.iter().map(|line| (line, true))) {
            let spec = self.sandbox_for(Space::Check).read_only(workspace.out(), OUT).env("RONDO_OUT", OUT);
            let ran =
                self.shell(spec, if is_check { "Check" } else { "Setup, for the changed dependencies" }, line).await?;
            let passed = ran.code == 0;
            if is_check || !passed {
                results.push(CheckResult { command: line.clone(), passed, exit_code: ran.code, output: ran.output });
            }
            if !passed {
                break;
            }
        }
        Ok(Report::Checked(results))
    }
}
