//! `layout: tessl`: the files and variables that a skill written for Tessl expects.
//!
//! They are put into the workspace before `setup` and each attempt, and taken out before each snapshot, so that no
//! patch can hold them.

use rondo_compat::tessl::{self, RESULT_FILE};
use rondo_sandbox::{Spec, remove_tree};
use serde_json::json;

use super::{Halt, Steps};
use crate::workspace::Space;

const LAUNCH: &str = "/rondo/launch";
/// The kernel takes no variable over 128 KiB. The file has all inputs in any case.
const LONGEST_VARIABLE: usize = 100 * 1024;

impl Steps<'_> {
    pub(super) async fn write_launch_files(&self) -> Result<(), Halt> {
        let run = &self.run;
        let sandboxes = &self.engine.sandboxes;
        let folder = self.workspace.launch_files();
        if !self.has_layout() {
            return Ok(());
        }
        remove_tree(&folder).await?;
        sandboxes.make_folder(&folder)?;
        let store = &self.engine.store;
        let of = self.engine.store.stored_loop(run.loop_id).await?;
        let org = store.org_of(run.project).await?;
        let events = tessl::trigger_events(&of, &org, &run.inputs, store.causes(run.id).await?);
        let files = [
            ("trigger-events.json", format!("{events:#}")),
            ("inputs.json", format!("{:#}", json!(run.inputs))),
            ("instructions.md", run.definition.instructions.clone()),
        ];
        for (name, text) in files.iter().filter(|(_, text)| !text.is_empty()) {
            sandboxes.write_file(&folder.join(name), &format!("{text}\n"))?;
        }
        Ok(())
    }

    pub(super) async fn lay_out(&self) -> Result<(), Halt> {
        if !self.has_layout() {
            return Ok(());
        }
        remove_tree(&self.workspace.out().join(RESULT_FILE)).await?;
        self.build(self.with_layout(self.workspace.for_script("lay_out", Space::Agent))).await
    }

    pub(super) fn with_layout(&self, spec: Spec) -> Spec {
        if !self.has_layout() {
            return spec;
        }
        let inputs = Some(json!(self.run.inputs).to_string()).filter(|inputs| inputs.len() <= LONGEST_VARIABLE);
        spec.read_only(self.workspace.launch_files(), LAUNCH)
            .env("TESSL_LAUNCH_RUN_ID", self.run.id.to_string())
            .env("SKILL", tessl::skill_of(&self.run.definition))
            .env("INPUTS", inputs.unwrap_or_default())
            .env("TRIGGER_EVENTS", format!("{LAUNCH}/trigger-events.json"))
    }

    fn has_layout(&self) -> bool {
        self.run.definition.equipment.layout.is_some()
    }
}
