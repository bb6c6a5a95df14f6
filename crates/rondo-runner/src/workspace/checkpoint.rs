//! Saves and restores checkpoints. A checkpoint is what a run needs to go on elsewhere: its patch, its outputs and its
//! agent's conversation.
//!
//! A checkpoint is a tar archive that only Rondo's own script packs and unpacks, in a sandbox. It leaves out what
//! `setup` made. The conversation that a run keeps after its end is such an archive with nothing else in it.

use std::{
    fs::{self, File},
    future,
    pin::Pin,
};

use anyhow::{Result, ensure};
use rondo_core::{ids::RunId, text::Tail};
use rondo_sandbox::{Spec, remove_tree};
use rondo_store::runs::archives::Archive;

use super::{
    folders::{Space, Workspace},
    specs::{self, OUT},
};
use crate::Runner;

const FOLDER: &str = "/rondo/checkpoint";
const ARCHIVE: &str = "archive.tar";

/// Where a checkpoint takes the agent's work from.
#[derive(Clone, Copy)]
pub(crate) enum CheckpointSource {
    /// The work is read from the vault, just after it was collected.
    Vault,
    /// The work is read from the agent's files, without changing them or the vault.
    AgentFiles,
    /// No work is packed, because the run's artifacts hold it. The archive is stored as the run's conversation.
    ConversationOnly,
}

/// Packs and stores a checkpoint. If `stop` completes first, the earlier checkpoint stays.
pub(crate) async fn save(
    runner: &Runner,
    run: RunId,
    workspace: &Workspace,
    source: CheckpointSource,
    mut stop: Pin<&mut impl Future>,
) -> Result<()> {
    let folder = workspace.checkpoint();
    remove_tree(&folder).await?;
    [folder.clone(), folder.join("vault")].iter().try_for_each(|folder| runner.sandboxes.make_folder(folder))?;
    for (name, file) in workspace.checkpoint_files() {
        if let Ok(text) = fs::read_to_string(file) {
            runner.sandboxes.write_file(&folder.join(name), &text)?;
        }
    }
    let (kind, spec) = match source {
        CheckpointSource::Vault => (kind_for(workspace), specs::for_script(workspace, "pack", Space::Agent)),
        CheckpointSource::AgentFiles => {
            (kind_for(workspace), specs::for_script_aside(workspace, "collect_aside", &folder.join("vault")))
        }
        CheckpointSource::ConversationOnly => {
            (Archive::Conversation, specs::for_script(workspace, "pack_conversation", Space::Agent))
        }
    };
    let spec = spec.env("HAS_SECRETS", "1");
    let spec = spec.read_only(workspace.out(), OUT).writable(&folder, FOLDER);
    let mut is_stopped = false;
    let packed = run_archive_script(runner, spec, async {
        stop.as_mut().await;
        is_stopped = true;
    })
    .await;
    if is_stopped {
        return Ok(());
    }
    packed?;
    let archive = File::open(folder.join(ARCHIVE))?;
    tokio::select! {
        saved = kind.save(&runner.app.store, &runner.app.blobs, run, archive) => Ok(saved?),
        _ = stop => Ok(()),
    }
}

/// Says where the checkpoints of a workspace are stored.
pub(crate) fn kind_for(workspace: &Workspace) -> Archive {
    workspace.candidate.map_or(Archive::Checkpoint, Archive::CandidateCheckpoint)
}

/// Fetches an archive of the run `from` into a workspace, and tells whether there is one.
pub(crate) async fn load(runner: &Runner, workspace: &Workspace, kind: Archive, from: RunId) -> Result<bool> {
    let folder = workspace.checkpoint();
    remove_tree(&folder).await?;
    runner.sandboxes.make_folder(&folder)?;
    runner.sandboxes.write_file(&folder.join(ARCHIVE), "")?;
    Ok(kind.load(&runner.app.store, &runner.app.blobs, from, &folder.join(ARCHIVE)).await?)
}

pub(crate) async fn unpack(runner: &Runner, workspace: &Workspace) -> Result<()> {
    let spec = specs::for_script(workspace, "unpack", Space::Agent).writable(workspace.out(), OUT);
    run_archive_script(runner, spec.writable(workspace.checkpoint(), FOLDER), future::pending::<()>()).await?;
    for (name, file) in workspace.checkpoint_files() {
        if let Ok(text) = fs::read_to_string(workspace.checkpoint().join(name)) {
            fs::write(file, text)?;
        }
    }
    Ok(())
}

async fn run_archive_script(runner: &Runner, spec: Spec, stop: impl Future) -> Result<()> {
    let mut printed = Tail::new(500);
    let output = |_, bytes: &[u8]| printed.push(&String::from_utf8_lossy(bytes));
    let exit = runner.sandboxes.start(spec).await?.wait(output, stop).await?;
    ensure!(exit.code == 0, "the checkpoint's script exited with {}: {}", exit.code, printed.into_text());
    Ok(())
}
