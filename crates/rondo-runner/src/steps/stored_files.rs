//! Copies a run's artifacts into a folder that sandboxes are shown.

use std::path::Path;

use anyhow::Result;
use rondo_app::runs::artifacts;
use rondo_core::ids::RunId;
use rondo_store as store;

use super::context::RunContext;

/// Copies each artifact for which `path_of` gives a path within `folder`.
pub(super) async fn copy_artifacts(
    context: &RunContext<'_>,
    run: RunId,
    folder: &Path,
    path_of: impl Fn(&str) -> Option<String>,
) -> Result<()> {
    context.runner.sandboxes.make_folder(folder)?;
    for artifact in store::runs::artifacts::list(&mut context.runner.app.read(), run).await? {
        if let Some(path) = path_of(&artifact.name) {
            copy_artifact(context, run, &artifact.name, folder, &path).await?;
        }
    }
    Ok(())
}

/// Copies one artifact to `path` within `folder`, unless it is no longer stored.
pub(super) async fn copy_artifact(
    context: &RunContext<'_>,
    run: RunId,
    name: &str,
    folder: &Path,
    path: &str,
) -> Result<()> {
    let sandboxes = &context.runner.sandboxes;
    let Some(copy) = artifacts::local_copy(&context.runner.app, run, name).await? else { return Ok(()) };
    let parents: Vec<_> = Path::new(path).ancestors().skip(1).collect();
    parents.iter().rev().try_for_each(|parent| sandboxes.make_folder(&folder.join(parent)))?;
    Ok(sandboxes.copy_file(&copy.path, &folder.join(path))?)
}
