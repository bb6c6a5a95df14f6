//! Stores what a run or a candidate has made as blobs, with its secrets masked.

use std::{fs::File, path::PathBuf};

use anyhow::Result;
use rondo_core::run::{
    self, Artifact, ArtifactKind, BY_CANDIDATE, BY_STAGE,
    progress::{AgentStatus, Progress},
};
use rondo_store as store;

use super::context::RunContext;
use crate::{
    delivery,
    workspace::{ArtifactFile, Outputs, Workspace},
};

/// Where the bytes of an artifact come from.
enum Content {
    /// Text whose secrets are masked already.
    Text(String),
    MaskedFile(PathBuf),
    /// A patch that adds no secret is kept exactly, so that it applies.
    ExactFile(PathBuf),
}

/// Stores the blobs, and gives the artifacts for the caller to record.
pub(super) async fn store_artifacts(context: &RunContext<'_>, progress: &Progress) -> Result<Vec<Artifact>> {
    let app = &context.runner.app;
    let folder = store::runs::artifacts::folder(&app.store, context.run.id);
    let prefix = progress.candidate.map(|number| format!("{BY_CANDIDATE}/{number}/")).unwrap_or_default();
    let published = format!("{folder}/{prefix}");
    let listed = list(context, progress).await?;
    let blobs = app.blobs.clone();
    let mask = context.journal.mask.clone();
    let put = move |(artifact, content): (Artifact, Content)| {
        let name = format!("{prefix}{}", artifact.name);
        let key = format!("{folder}/{name}");
        let bytes = match content {
            Content::Text(text) => blobs.put(&key, text.as_bytes())?,
            Content::MaskedFile(path) => blobs.put(&key, mask.reader(File::open(path)?))?,
            Content::ExactFile(path) => blobs.put(&key, File::open(path)?)?,
        };
        Ok(Artifact { name, bytes, ..artifact })
    };
    let artifacts = tokio::task::spawn_blocking(move || listed.into_iter().map(put).collect::<Result<_>>()).await??;
    app.blobs.publish(published.trim_end_matches('/')).await?;
    Ok(artifacts)
}

/// Gives the file with the patch, if there is one.
pub(super) fn patch_of(workspace: &Workspace, progress: &Progress) -> Option<PathBuf> {
    // A binary patch is compressed, so no secret in it could be masked.
    let patch =
        if progress.work.secret.is_some() { workspace.readable_patch() } else { workspace.vault().join("patch") };
    Some(patch).filter(|_| !progress.is_work_only_in_artifacts() && progress.work.changes.files_changed > 0)
}

async fn list(context: &RunContext<'_>, progress: &Progress) -> Result<Vec<(Artifact, Content)>> {
    let workspace = &context.workspace;
    let definition = &context.run.definition;
    let latest = definition.stages.agent_up_to(progress.stage).unwrap_or(progress.stage);
    let stage_of = |name: &str| progress.made_in.get(name).map_or(latest, |(_, stage)| *stage);
    let own = |name: &str, kind| of_stage(stage_of(name), name, kind, context, progress);
    let line = |text: &str| Content::Text(format!("{text}\n"));
    let as_patch =
        |path| if progress.work.secret.is_some() { Content::MaskedFile(path) } else { Content::ExactFile(path) };

    let mut all = Vec::new();
    if !progress.summary.is_empty() {
        all.push((own(run::SUMMARY, ArtifactKind::Summary), line(&progress.summary)));
    }
    all.extend(patch_of(workspace, progress).map(|patch| (own(run::PATCH, ArtifactKind::Patch), as_patch(patch))));
    if progress.kept.is_some() {
        all.push((own(run::CARRIED, ArtifactKind::Patch), as_patch(workspace.root.join(run::CARRIED))));
    }
    if let Some(review) = &progress.review {
        all.push((Artifact::new(run::REVIEW, ArtifactKind::Review, 0, &review.reviewer), line(&review.summary)));
    }
    all.extend(
        delivery::links(progress)
            .map(|links| (own(run::PULL_REQUEST, ArtifactKind::PullRequest), Content::Text(links))),
    );
    all.push((own(run::TRANSCRIPT, ArtifactKind::Transcript), Content::MaskedFile(workspace.transcript())));
    let has_stage_summaries = definition.stages.len() > 1 && progress.candidate.is_none();
    for (position, (stage, known)) in definition.stages.iter().zip(&progress.stages).enumerate() {
        if has_stage_summaries && !known.summary.is_empty() && !known.is_from_earlier_run {
            let name = format!("{BY_STAGE}/{}/{}", stage.name, run::SUMMARY);
            all.push((of_stage(position, &name, ArtifactKind::Summary, context, progress), line(&known.summary)));
        }
    }
    for ArtifactFile { name, path } in files(context, progress).await? {
        // What earlier stages have made is among the run's own artifacts.
        if progress.candidate.is_none() || stage_of(&name) == progress.stage {
            all.push((own(&name, ArtifactKind::File), Content::MaskedFile(path)));
        }
    }
    Ok(all)
}

/// Lists the files in `$RONDO_OUT`, the work that was left in git, and the new LFS objects.
async fn files(context: &RunContext<'_>, progress: &Progress) -> Result<Vec<ArtifactFile>> {
    if progress.is_work_only_in_artifacts() || progress.attempts == 0 {
        return Ok(Vec::new());
    }
    let workspace = context.workspace.clone();
    let mask = context.journal.mask.clone();
    let read = move || {
        let outputs = Outputs::<AgentStatus>::read(&workspace.out(), &workspace.report(), &mask).files;
        let masked = |file: ArtifactFile| ArtifactFile { name: mask.text(&file.name).into_owned(), ..file };
        let leftovers = workspace.leftovers().into_iter().map(masked);
        outputs.into_iter().chain(leftovers).chain(workspace.new_lfs_objects()).collect()
    };
    Ok(tokio::task::spawn_blocking(read).await?)
}

/// Describes an artifact of the stage at `position`, without its size.
fn of_stage(
    position: usize,
    name: &str,
    kind: ArtifactKind,
    context: &RunContext<'_>,
    progress: &Progress,
) -> Artifact {
    let definition = &context.run.definition;
    let Some((agent, prepared)) = progress.agent_of(position, definition).zip(progress.prepared.as_ref()) else {
        return Artifact::new(name, kind, 0, "rondo");
    };
    let made_by = agent.config.role.clone().unwrap_or(prepared.installed.agents.name_of(&agent.config, definition));
    let stage = Some(definition.stages[position].name.clone());
    Artifact { stage, candidate: agent.candidate, ..Artifact::new(name, kind, 0, &made_by) }
}
