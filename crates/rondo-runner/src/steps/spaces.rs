//! Gives a run clean spaces at the cost of what has changed, and cleans them for later runs at its end.
//!
//! A clean space has the cached setup and a checkout of some commit, from which git goes to the run's own. One that has
//! been used keeps only the files that its manifest shows to be untouched, so nothing that a sandbox wrote lives on.

use std::{fs, time::Duration};

use anyhow::Result;
use rondo_core::run::progress::{InstalledResources, SpareKind};
use rondo_environments::short_digest;
use rondo_forge::TreeEntry;
use rondo_sandbox::{Spec, remove_tree};
use serde_json::json;
use tokio::time::Instant;

use super::{commands::run_build_script, context::RunContext, error::StepError};
use crate::{
    machine::{MOST_SPARES, Reuse},
    workspace::{Space, SpaceFolder, specs},
};

/// A smaller repository with no setup is checked out faster than a space is cleaned.
const FEWEST_FILES: usize = 200;
const LONGEST_CLEANING: Duration = Duration::from_mins(10);

/// Gives the kind of the run's spares, unless it is to have none.
pub(super) fn spares_for(
    context: &RunContext<'_>,
    installed: &InstalledResources,
    tree: &[TreeEntry],
) -> Option<SpareKind> {
    let of_repository = || {
        let base = context.run.base.as_ref().filter(|_| tree.len() >= FEWEST_FILES)?;
        Some(short_digest(&json!([context.run.home.project(), base.repo.to_string_lossy()]).to_string()))
    };
    let key = installed.setup.clone().or_else(of_repository).filter(|_| context.runner.reuse != Reuse::Never)?;
    // Going from one commit to another, git would leave as they are the files that only these things change.
    let decisive = tree.iter().filter(|entry| entry.is_submodule() || entry.path.ends_with(".gitattributes"));
    let decisive: Vec<_> = decisive.map(|entry| [&entry.mode, &entry.object, &entry.path]).collect();
    Some(SpareKind { key, variant: short_digest(&json!([decisive, installed.missing]).to_string()) })
}

/// Makes a space clean, and tells whether it is one of those that are used again. Any other is left empty.
pub(super) async fn renew(context: &RunContext<'_>, space: Space) -> Result<bool, StepError> {
    let folder = context.workspace.folder_of(space);
    let Some(kind) = usable_spares(context) else {
        return make_empty(context, space).await.map(|()| false);
    };
    if !folder.has_manifest() || !folder.is_of_kind(kind) {
        remove_tree(&folder.0).await?;
        context.runner.setup_cache.spares(&kind.key).take(&kind.variant, &folder.0);
        if folder.has_record() {
            return Ok(folder.note_room().map(|()| true)?);
        }
    }
    clean(context, &folder, kind).await.map(|()| true)
}

pub(super) async fn make_empty(context: &RunContext<'_>, space: Space) -> Result<(), StepError> {
    context.workspace.retire(space).await?;
    Ok(context.workspace.make(space, &context.runner.sandboxes)?)
}

/// Makes a clean space of the one in which the cached setup has just been made.
pub(super) async fn adopt(context: &RunContext<'_>, space: Space) -> Result<(), StepError> {
    if let Some(kind) = usable_spares(context) {
        context.workspace.folder_of(space).begin_record(&context.runner.sandboxes, kind)?;
        seal(context, space).await?;
    }
    Ok(())
}

/// Brings a clean space to the run's base and records it anew, so that its changes can later be copied to another.
pub(super) async fn seal(context: &RunContext<'_>, space: Space) -> Result<(), StepError> {
    run_filling(context, "seal", &context.workspace.folder_of(space)).await
}

/// Shows a script the cached setup, if the run has one.
pub(super) fn with_setup(context: &RunContext<'_>, spec: Spec) -> Spec {
    context.cached_setup().into_iter().fold(spec, |spec, made| spec.read_only(made, "/rondo/setup"))
}

/// Cleans the spaces of a run whose results are stored, and keeps them as spares. What it does not get to is removed
/// with the run's folder.
pub(crate) async fn give_back(context: &RunContext<'_>) {
    // After a stop, nothing more is to run.
    let is_safe = context.control.ending().is_none() && !context.workspace.keep_mark().exists();
    let Some(kind) = usable_spares(context).filter(|_| is_safe && !context.runner.app.disk_is_low()) else {
        return;
    };
    let (context, _timer) = &context.for_part(Instant::now() + LONGEST_CLEANING, "the cleaning took too long");
    let workspace = &context.workspace;
    let give_all = async {
        let retired =
            fs::read_dir(workspace.retired()).into_iter().flatten().flatten().map(|it| SpaceFolder(it.path()));
        let own = [Space::Agent, Space::Check].map(|space| workspace.folder_of(space));
        let folders: Vec<_> =
            own.into_iter().chain(retired).filter(SpaceFolder::has_record).take(MOST_SPARES).collect();
        for folder in folders {
            clean(context, &folder, kind).await?;
            context.runner.setup_cache.spares(&kind.key).put(&kind.variant, &folder.0).await?;
        }
        Ok::<_, StepError>(())
    };
    if let Err(error) = give_all.await {
        let cause = context.ending_of(error).map_or_else(|error| format!("{error:#}"), |ending| ending.detail);
        tracing::warn!(run_id = %context.run.id, "a later run must build its workspace itself: {cause}");
    }
}

/// Gives the kind of the run's spares, unless they would need a setup that is not cached.
fn usable_spares<'a>(context: &'a RunContext<'_>) -> Option<&'a SpareKind> {
    let InstalledResources { spares, setup, .. } = context.installed();
    spares.as_ref().filter(|_| setup.is_none() || context.cached_setup().is_some())
}

/// Leaves a clean space in the folder, whatever is there now.
async fn clean(context: &RunContext<'_>, folder: &SpaceFolder, kind: &SpareKind) -> Result<(), StepError> {
    let sandboxes = &context.runner.sandboxes;
    if folder.has_manifest() && folder.is_of_kind(kind) {
        folder.set_used_aside(sandboxes).await?;
        match run_filling(context, "fill", folder).await {
            Ok(()) => return Ok(remove_tree(&folder.used()).await?),
            Err(StepError::Ended(ending)) if context.control.ending().is_none() => {
                tracing::warn!(run_id = %context.run.id, "a used space is built anew: {}", ending.detail);
            }
            Err(error) => return Err(error),
        }
    }
    remove_tree(&folder.0).await?;
    folder.make(sandboxes)?;
    folder.begin_record(sandboxes, kind)?;
    run_filling(context, "fill", folder).await
}

async fn run_filling(context: &RunContext<'_>, function: &str, folder: &SpaceFolder) -> Result<(), StepError> {
    let is_exact = matches!(context.runner.reuse, Reuse::Cleaned(_));
    let spec =
        specs::for_filling(&context.workspace, function, folder).env("HAS_MANIFEST", if is_exact { "1" } else { "" });
    run_build_script(context, with_setup(context, spec)).await?;
    Ok(folder.note_room()?)
}
