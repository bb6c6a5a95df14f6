//! Runs an environment's `setup` once for the same inputs, and gives later runs what it made.

use std::{fs::File, io, path::Path};

use rondo_core::{paths::Globs, run::progress::InstalledResources, text::mask::Mask};
use rondo_sandbox::remove_tree;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::{Halt, Steps};
use crate::workspace::Space;

impl Steps<'_> {
    /// Each loop has its own, so that nothing which one loop's repository did reaches another's runs.
    pub(super) async fn setup_key(&self, outfit: &InstalledResources) -> Result<Option<String>, Halt> {
        let kit = &self.kit;
        if kit.setup.lines.is_empty() {
            return Ok(None);
        }
        let mut files = Vec::new();
        if let Some(base) = &self.run.base {
            let inputs = Globs::new(&kit.setup.inputs);
            files = self
                .runner
                .app
                .mirrors
                .files(base, |path| base.within(path).is_some_and(|path| inputs.matches(path)))
                .await?;
        }
        let secrets: Vec<_> = kit.secrets.iter().map(|secret| [&secret.name, &secret.revision]).collect();
        let repo = self.run.base.as_ref().map(|base| base.repo.to_string_lossy());
        let inputs = json!([kit.setup.lines, kit.variables, secrets, kit.network, outfit.tools, repo, files]);
        Ok(Some(format!("{}.{}", self.run.loop_id, hex::encode(&Sha256::digest(inputs.to_string())[..16]))))
    }

    /// Leaves the agent's space with what the setup makes, and with no checkout.
    pub(super) async fn restore_or_run_setup(&self, key: &str) -> Result<(), Halt> {
        let setups = &self.runner.setups;
        let space = self.workspace.space(Space::Agent);
        let _ = self.setup_hold.set(self.until_halted(setups.hold(key)).await??);
        let lock = self.until_halted(setups.lock(key)).await??;
        if setups.made(key).is_some() {
            drop(lock);
            self.journal.step("Setup of the environment: cached");
            self.prepared(setups.restore(key, &space, self.control.token()).await)?;
        } else {
            self.run_setup().await?;
            let mask = self.journal.mask.clone();
            let made = space.clone();
            let halted = self.control.token().clone();
            let found = tokio::task::spawn_blocking(move || find_secret(&mask, &made, &halted)).await?;
            match self.prepared(found.map_err(Into::into))? {
                Some(found) => {
                    self.journal.note(format!("the environment's setup is not cached, because it left {found}"))
                }
                None => self.prepared(setups.keep(key, &space, self.control.token()).await)?,
            }
        }
        let setups = setups.clone();
        let key = key.to_owned();
        let halted = self.control.token().clone();
        self.runner.background_jobs.spawn(async move {
            if let Err(error) = setups.make_spare(&key, &halted).await {
                tracing::warn!("the next run must copy its setup itself: {error:#}");
            }
        });
        Ok(())
    }

    async fn run_setup(&self) -> Result<(), Halt> {
        let workspace = &self.workspace;
        let sandboxes = &self.runner.sandboxes;
        workspace.make(Space::Agent, sandboxes)?;
        sandboxes.make_folder(&workspace.vault())?;
        self.build(workspace.for_script("prepare", Space::Agent)).await?;
        self.set_up("Setup of the environment", &self.kit.setup.lines).await?;
        self.build(workspace.for_script("remove_checkout", Space::Agent)).await?;
        Ok(remove_tree(&workspace.vault()).await?)
    }
}

/// A sparse file can be vast, and costs whoever made it nothing.
struct UntilHalted<'a>(File, &'a CancellationToken);

impl io::Read for UntilHalted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("the run was halted")) } else { self.0.read(buffer) }
    }
}

/// Says which secret lies where. No sandbox runs in the folder, and no link is followed.
fn find_secret(mask: &Mask, folder: &Path, halted: &CancellationToken) -> io::Result<Option<String>> {
    for entry in WalkDir::new(folder).into_iter().take_while(|_| !mask.is_empty()) {
        let entry = entry?;
        if entry.file_type().is_file()
            && let Some(label) = mask.find(UntilHalted(File::open(entry.path())?, halted))?
        {
            return Ok(Some(format!("{label} in {}", entry.path().strip_prefix(folder).unwrap_or(folder).display())));
        }
    }
    Ok(None)
}
