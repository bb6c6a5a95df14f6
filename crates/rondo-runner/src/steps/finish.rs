//! Stores the artifacts and the agent's conversation, and then records the ending or the wait for approval. The
//! workspace is removed only after that.

use std::{fs::File, future::pending, io::Read, path::PathBuf, pin::pin, time::Duration};

use anyhow::{Context, Result};
use rondo_app::{is_cut_off, runs};
use rondo_core::{
    run::{
        self, Artifact, ArtifactKind, RunStatus,
        progress::{AgentStatus, Progress},
    },
    text,
};
use rondo_store::{self as store, runs::archives::Archive};
use tokio::time::timeout;

use super::context::RunContext;
use crate::{
    delivery,
    logs::transcript,
    workspace::{ArtifactFile, CheckpointSource, Outputs, checkpoint, kept_work},
};

/// The longest time for which storing a conversation may hold up the end of a run.
const LONGEST_PACKING: Duration = Duration::from_secs(30);

pub(crate) async fn finish(context: &RunContext<'_>, progress: &Progress) -> Result<()> {
    let ending = progress.ending.as_ref().context("the run has no ending")?;
    let last_line = format!("{} ({}): {}", ending.reason.outcome(), ending.reason, ending.detail);
    let (progress, artifacts) = store_results(context, progress, &last_line).await?;
    match context.runner.assigned {
        Some(_) => finish_on_worker(context, &progress, &artifacts).await,
        None => Ok(runs::finish(&context.runner.app, &context.run, &progress, &artifacts).await?),
    }
}

/// Leaves the run waiting for approval, unless it has been told to end. Gives its status.
pub(crate) async fn wait_for_approval(context: &RunContext<'_>, progress: &Progress) -> Result<RunStatus> {
    let accepted = progress.accepted.as_ref().context("the run has no result")?;
    let (progress, artifacts) =
        store_results(context, progress, &format!("Waiting for approval: {}", accepted.detail)).await?;
    let app = &context.runner.app;
    let checkpoint = Archive::Checkpoint.key(&app.store, context.run.id).await?;
    if let Some(halt) = runs::wait_for_approval(app, &context.run, &progress, &artifacts).await? {
        return finish(context, &progress.end_undelivered(halt)).await.map(|()| RunStatus::Finished);
    }
    // Only this one blob is removed, because the run may be sent back at once, and make other checkpoints.
    if let Some(key) = checkpoint
        && let Err(error) = app.blobs.remove(&key).await
    {
        tracing::warn!(run_id = %context.run.id, "a checkpoint that is no longer needed stays: {error:#}");
    }
    Ok(RunStatus::Waiting)
}

/// Ends the transcript with a last line, and stores all that outlasts the workspace. Gives the progress with what that
/// has added, and the artifacts.
async fn store_results(
    context: &RunContext<'_>,
    progress: &Progress,
    last_line: &str,
) -> Result<(Progress, Vec<Artifact>)> {
    let mut progress = progress.clone();
    let has_workspace = !progress.is_work_only_in_artifacts();
    if has_workspace && progress.attempts > 0 {
        keep_conversation(context, &mut progress).await?;
    }
    let last_line = format!("\n== {last_line}\n");
    // The line is there already if storing the artifacts has been tried before.
    let is_there = transcript::ends_with(&context.workspace.transcript(), &last_line)?;
    context.journal.close(if is_there { "" } else { &last_line })?;

    let id = context.run.id;
    let runner = context.runner;
    let workspace = &context.workspace;
    let blobs = runner.app.blobs.clone();
    let folder = store::runs::artifacts::folder(&runner.app.store, id);
    let agent = progress.prepared.as_ref().map_or("rondo".to_owned(), |prepared| prepared.agent.clone());
    let made_by = context.run.definition.agent.role.clone().unwrap_or(agent);
    let review = progress.review.clone();
    let summary = Some(format!("{}\n", progress.summary)).filter(|_| !progress.summary.is_empty());
    let adds_secret = progress.work.secret.is_some();
    // A binary patch is compressed, so no secret in it could be masked.
    let patch = if adds_secret { workspace.readable_patch() } else { workspace.vault().join("patch") };
    let patch = Some(patch).filter(|_| has_workspace && progress.work.changes.files_changed > 0);
    let whole = workspace.root.join(run::CARRIED);
    let has_ended_well = progress.ending.as_ref().is_some_and(|ending| ending.reason.outcome().is_good());
    let is_kept = kept_work::is_in_mirror(&context.run) && has_ended_well;
    if let Some((base, patch)) = context.run.base.as_ref().zip(patch.as_ref()).filter(|_| is_kept) {
        let message = format!("{}: {}", context.run.definition.name, text::one_line(&progress.summary, 200));
        match runner.app.mirrors.keep(base, patch, &message, &whole, runner.app.now()).await {
            Ok(kept) => progress.kept = Some(kept),
            Err(error) => progress.notes.push(format!("the next run will not start from this result: {error:#}")),
        }
    }
    let links = delivery::links(&progress);
    let carried = progress.kept.as_ref().map(|_| whole);
    let transcript = workspace.transcript();
    let out = Some(workspace.out()).filter(|_| has_workspace && progress.attempts > 0);

    let report = workspace.report();
    let mask = context.journal.mask.clone();
    let leftovers =
        workspace.leftovers().into_iter().map(|file| ArtifactFile { name: mask.text(&file.name).into_owned(), ..file });
    let leftovers: Vec<_> = leftovers.chain(workspace.new_lfs_objects()).filter(|_| has_workspace).collect();
    let save = move || {
        let put = |name: &str, kind, bytes: &mut dyn Read| {
            Ok(Artifact {
                name: name.to_owned(),
                kind,
                bytes: blobs.put(&format!("{folder}/{name}"), bytes)?,
                made_by: made_by.clone(),
            })
        };
        // A patch that adds no secret is kept exactly, so that it applies.
        let put_file = |name: &str, kind, path: PathBuf| match kind == ArtifactKind::Patch && !adds_secret {
            true => put(name, kind, &mut File::open(path)?),
            false => put(name, kind, &mut mask.reader(File::open(path)?)),
        };
        let files = out.map(|out| Outputs::<AgentStatus>::read(&out, &report, &mask).files).unwrap_or_default();
        (summary.map(|summary| put(run::SUMMARY, ArtifactKind::Summary, &mut summary.as_bytes())).into_iter())
            .chain(patch.map(|patch| put_file(run::PATCH, ArtifactKind::Patch, patch)))
            .chain(carried.map(|carried| put_file(run::CARRIED, ArtifactKind::Patch, carried)))
            .chain(review.map(|review| {
                let stored = put(run::REVIEW, ArtifactKind::Review, &mut format!("{}\n", review.summary).as_bytes())?;
                Ok(Artifact { made_by: review.reviewer, ..stored })
            }))
            .chain(links.map(|links| put(run::PULL_REQUEST, ArtifactKind::PullRequest, &mut links.as_bytes())))
            .chain([put_file(run::TRANSCRIPT, ArtifactKind::Transcript, transcript)])
            .chain(files.into_iter().chain(leftovers).map(|file| put_file(&file.name, ArtifactKind::File, file.path)))
            .collect::<Result<Vec<_>>>()
    };
    let artifacts = tokio::task::spawn_blocking(save).await??;
    runner.app.blobs.publish(&store::runs::artifacts::folder(&runner.app.store, id)).await?;
    Ok((progress, artifacts))
}

/// Stores the agent's conversation, if it has one. Without it a message can still continue the work, so a failure only
/// leaves a note.
async fn keep_conversation(context: &RunContext<'_>, progress: &mut Progress) -> Result<()> {
    if !context.workspace.conversation().exists() {
        return Ok(());
    }
    let mut never = pin!(pending::<()>());
    let saving = checkpoint::save(context.runner, &context.run, CheckpointSource::ConversationOnly, never.as_mut());
    match timeout(LONGEST_PACKING, saving).await.map_err(Into::into).flatten() {
        Err(error) if is_cut_off(&error) => return Err(error),
        Err(error) => {
            let cause = text::one_line(&context.journal.mask.text(&format!("{error:#}")), 300);
            progress.notes.push(format!("the agent's conversation could not be kept: {cause}"));
        }
        Ok(()) => {}
    }
    Ok(())
}

/// Publishes the kept work for other workers, records the ending, and removes the blobs that nothing needs after
/// that.
async fn finish_on_worker(context: &RunContext<'_>, progress: &Progress, artifacts: &[Artifact]) -> Result<()> {
    let runner = context.runner;
    let run = &context.run;
    let mut replaced = None;
    if let Some(kept) = &progress.kept {
        kept_work::publish(runner, run.loop_id, kept).await?;
        replaced = store::loops::load(&mut runner.app.read(), run.loop_id)
            .await?
            .state
            .kept
            .filter(|earlier| earlier.commit != kept.commit);
    }
    runs::finish(&runner.app, run, progress, artifacts).await?;
    let tidy = async {
        if let Some(replaced) = &replaced {
            kept_work::withdraw(runner, run.loop_id, replaced).await?;
        }
        anyhow::Ok(runner.app.blobs.remove_folder(&Archive::Checkpoint.folder(run.id)).await?)
    };
    if let Err(error) = tidy.await {
        tracing::warn!(run_id = %run.id, "blobs that are no longer needed stay: {error:#}");
    }
    Ok(())
}
