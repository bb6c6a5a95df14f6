//! Writes the files of a loop's `layout`, which skills that were written for another product expect.
//!
//! The files are put into the workspace before `setup` and each attempt, and taken out before each snapshot, so that no
//! patch can hold them.

use rondo_core::adapters::RunOrigin;
use rondo_sandbox::remove_tree;
use rondo_store as store;
use serde_json::Value;

use super::{commands::run_build_script, context::RunContext, error::StepError};
use crate::workspace::{Space, specs};

pub(super) async fn write_launch_files(context: &RunContext<'_>) -> Result<(), StepError> {
    let Some(layout) = context.workspace.layout else { return Ok(()) };
    let sandboxes = &context.runner.sandboxes;
    let folder = context.workspace.launch_files();
    remove_tree(&folder).await?;
    sandboxes.make_folder(&folder)?;

    let db = &mut context.runner.app.read();
    let as_json = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
    let causes = store::runs::fires::causes(db, context.run.id).await?.into_iter();
    let origin = RunOrigin {
        causes: causes.map(|(event, payload)| (event, payload.map(as_json).unwrap_or_default())).collect(),
        loop_: store::loops::load(db, context.run.loop_id).await?,
        org: store::identity::projects::org(db, context.run.home.project()).await?.unwrap_or_default(),
    };
    for (name, text) in (layout.files)(&context.layout_run(), origin).iter().filter(|(_, text)| !text.is_empty()) {
        sandboxes.write_file(&folder.join(name), &format!("{text}\n"))?;
    }
    Ok(())
}

/// Copies the layout's files into the workspace, and removes any earlier result.
pub(super) async fn copy_layout_in(context: &RunContext<'_>) -> Result<(), StepError> {
    let Some(layout) = context.workspace.layout else { return Ok(()) };
    remove_tree(&context.workspace.out().join(layout.result_file)).await?;
    run_build_script(context, context.with_layout(specs::for_script(&context.workspace, "lay_out", Space::Agent))).await
}
