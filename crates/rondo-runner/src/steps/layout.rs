//! The files and variables of a loop's `layout`, which skills that were written for another product expect.
//!
//! The files are put into the workspace before `setup` and each attempt, and taken out before each snapshot, so that no
//! patch can hold them.

use rondo_core::adapters::{LayoutRun, RunOrigin};
use rondo_sandbox::{Spec, remove_tree};
use rondo_store as store;
use serde_json::Value;

use super::{Halt, Steps};
use crate::workspace::Space;

const LAUNCH: &str = "/rondo/launch";

impl Steps<'_> {
    pub(super) async fn write_launch_files(&self) -> Result<(), Halt> {
        let Some(layout) = self.workspace.layout else { return Ok(()) };
        let sandboxes = &self.runner.sandboxes;
        let folder = self.workspace.launch_files();
        remove_tree(&folder).await?;
        sandboxes.make_folder(&folder)?;

        let db = &mut self.runner.app.read();
        let as_json = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
        let causes = store::runs::fires::causes(db, self.run.id).await?.into_iter();
        let origin = RunOrigin {
            causes: causes.map(|(event, payload)| (event, payload.map(as_json).unwrap_or_default())).collect(),
            loop_: store::loops::load(db, self.run.loop_id).await?,
            org: store::identity::projects::org(db, self.run.home.project()).await?.unwrap_or_default(),
        };
        for (name, text) in (layout.files)(&self.layout_run(), origin).iter().filter(|(_, text)| !text.is_empty()) {
            sandboxes.write_file(&folder.join(name), &format!("{text}\n"))?;
        }
        Ok(())
    }

    pub(super) async fn lay_out(&self) -> Result<(), Halt> {
        let Some(layout) = self.workspace.layout else { return Ok(()) };
        remove_tree(&self.workspace.out().join(layout.result_file)).await?;
        self.build(self.with_layout(self.workspace.for_script("lay_out", Space::Agent))).await
    }

    pub(super) fn with_layout(&self, spec: Spec) -> Spec {
        let Some(layout) = self.workspace.layout else { return spec };
        let variables = (layout.variables)(&self.layout_run()).into_iter();
        variables
            .fold(spec.read_only(self.workspace.launch_files(), LAUNCH), |spec, (name, value)| spec.env(name, value))
    }

    /// Gives the lines of the loop's own `setup`, after its layout's hook.
    pub(super) fn own_setup(&self) -> Vec<String> {
        let hook = self.workspace.layout.map(|layout| layout.setup_hook.to_owned());
        hook.into_iter().chain(self.run.definition.setup.iter().cloned()).collect()
    }

    fn layout_run(&self) -> LayoutRun<'_> {
        LayoutRun { run: self.run.id, definition: &self.run.definition, inputs: &self.run.inputs, folder: LAUNCH }
    }
}
