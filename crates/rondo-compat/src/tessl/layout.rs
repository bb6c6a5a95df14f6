//! The workspace layout `tessl`, with the files and variables that a skill written for Tessl expects.

use rondo_core::{
    adapters::{LayoutRun, RunOrigin, WorkspaceLayout},
    definition::Layout,
};
use serde_json::json;

use super::{
    runs::{RESULT_FILE, trigger_events},
    view::skill_of,
};

/// The most bytes that `INPUTS` may have, as the kernel takes no variable over 128 KiB. `inputs.json` always has all
/// inputs.
const LONGEST_VARIABLE: usize = 100 * 1024;
const EVENTS_FILE: &str = "trigger-events.json";

pub(crate) const LAYOUT: WorkspaceLayout = WorkspaceLayout {
    name: Layout::Tessl,
    folder: ".cloud-launch",
    result_file: RESULT_FILE,
    setup_hook: "cd /work; [ ! -f .tessl/cloud-launch-setup.sh ] || bash .tessl/cloud-launch-setup.sh",
    files,
    variables,
};

fn files(run: &LayoutRun<'_>, RunOrigin { loop_, org, causes }: RunOrigin) -> Vec<(&'static str, String)> {
    vec![
        (EVENTS_FILE, format!("{:#}", trigger_events(&loop_, &org, run.inputs, causes))),
        ("inputs.json", format!("{:#}", json!(run.inputs))),
        ("instructions.md", run.definition.instructions.clone()),
    ]
}

fn variables(run: &LayoutRun<'_>) -> Vec<(&'static str, String)> {
    let inputs = Some(json!(run.inputs).to_string()).filter(|inputs| inputs.len() <= LONGEST_VARIABLE);
    vec![
        ("TESSL_LAUNCH_RUN_ID", run.run.to_string()),
        ("SKILL", skill_of(run.definition)),
        ("INPUTS", inputs.unwrap_or_default()),
        ("TRIGGER_EVENTS", format!("{}/{EVENTS_FILE}", run.folder)),
    ]
}
