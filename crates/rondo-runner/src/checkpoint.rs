//! A checkpoint is what a run needs to go on elsewhere: its patch, its outputs and its agent's conversation.
//!
//! It is a tar archive that only Rondo's own script, in a sandbox, packs and unpacks. What `setup` made is not in it.

use std::{
    fs::{self, File},
    future,
    pin::Pin,
};

use anyhow::{Result, ensure};
use rondo_core::text::Tail;
use rondo_sandbox::{Spec, remove_tree};
use rondo_store as store;
use rondo_store::runs::StoredRun;

use crate::{
    Runner,
    workspace::{OUT, Space},
};

const FOLDER: &str = "/rondo/checkpoint";
const ARCHIVE: &str = "archive.tar";

#[derive(Clone, Copy)]
pub(crate) enum Taken {
    /// From the vault, just after the work was collected.
    AsCollected,
    /// From the workspace, without touching that or the vault.
    Aside,
}

impl Runner {
    /// Once `stop` completes, the earlier checkpoint stays.
    pub(crate) async fn save_checkpoint(
        &self,
        run: &StoredRun,
        taken: Taken,
        mut stop: Pin<&mut impl Future>,
    ) -> Result<()> {
        let workspace = self.workspace(run);
        let folder = workspace.checkpoint();
        remove_tree(&folder).await?;
        [folder.clone(), folder.join("vault")].iter().try_for_each(|folder| self.sandboxes.make_folder(folder))?;
        for (name, file) in workspace.own_files() {
            if let Ok(text) = fs::read_to_string(file) {
                self.sandboxes.write_file(&folder.join(name), &text)?;
            }
        }
        let spec = match taken {
            Taken::AsCollected => workspace.for_script("pack", Space::Agent),
            Taken::Aside => workspace.for_script_aside("collect_aside", &folder.join("vault")),
        };
        let spec = spec.env("HAS_SECRETS", "1");
        let spec = spec.read_only(workspace.out(), OUT).writable(&folder, FOLDER);
        let mut is_stopped = false;
        let packed = self.run_script(spec, async { (stop.as_mut().await, is_stopped = true) }).await;
        if is_stopped {
            return Ok(());
        }
        packed?;
        tokio::select! {
            saved = store::cluster::checkpoints::save(&self.app.store, &self.app.blobs, run.id, File::open(folder.join(ARCHIVE))?) => Ok(saved?),
            _ = stop => Ok(()),
        }
    }

    /// Fetches the run's last one, and tells whether it has any.
    pub(crate) async fn load_checkpoint(&self, run: &StoredRun) -> Result<bool> {
        let folder = self.workspace(run).checkpoint();
        self.sandboxes.make_folder(&folder)?;
        self.sandboxes.write_file(&folder.join(ARCHIVE), "")?;
        Ok(store::cluster::checkpoints::load(&self.app.store, &self.app.blobs, run.id, &folder.join(ARCHIVE)).await?)
    }

    pub(crate) async fn unpack_checkpoint(&self, run: &StoredRun) -> Result<()> {
        let workspace = self.workspace(run);
        let spec = workspace.for_script("unpack", Space::Agent).writable(workspace.out(), OUT);
        self.run_script(spec.writable(workspace.checkpoint(), FOLDER), future::pending::<()>()).await?;
        for (name, file) in workspace.own_files() {
            if let Ok(text) = fs::read_to_string(workspace.checkpoint().join(name)) {
                fs::write(file, text)?;
            }
        }
        Ok(())
    }

    async fn run_script(&self, spec: Spec, stop: impl Future) -> Result<()> {
        let mut said = Tail::new(500);
        let output = |_, bytes: &[u8]| said.push(&String::from_utf8_lossy(bytes));
        let exit = self.sandboxes.start(spec).await?.wait(output, stop).await?;
        ensure!(exit.code == 0, "the checkpoint's script exited with {}: {}", exit.code, said.into_text());
        Ok(())
    }
}
