//! Caches what the `setup` of an environment has made, under a digest of its inputs.
//!
//! ```text
//! KEY/made     home, work and tmp as setup left them, less the repository's own files. No sandbox writes to it.
//! KEY/spare    a copy, which the next run takes by one rename. Another is made while that run works.
//! ```
//!
//! With the spare copy, a run starts at once however much was installed. It can change all of it, and needs no overlay
//! file system.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use rondo_core::ids::LoopId;
use rondo_sandbox::{Resources, Sandboxes, Spec, lock, process, remove_tree, time_since_change};
use tokio_util::sync::CancellationToken;

/// The number of setups that are kept for one loop, beside the one that is being made.
const KEPT_FOR_A_LOOP: usize = 2;

#[derive(Clone)]
pub(crate) struct SetupCache {
    root: PathBuf,
    sandboxes: Arc<Sandboxes>,
}

pub(crate) struct CachedSetup {
    pub(crate) unused_for: Duration,
    /// The id of its loop, a dot, and the digest of its inputs.
    key: String,
}

impl CachedSetup {
    pub(crate) fn loop_id(&self) -> Option<LoopId> {
        self.key.split_once('.')?.0.parse().ok()
    }
}

impl SetupCache {
    pub(crate) fn new(root: PathBuf, sandboxes: Arc<Sandboxes>) -> Self {
        Self { root, sandboxes }
    }

    /// Gives the folder of the cached setup, if there is one.
    pub(crate) fn made(&self, key: &str) -> Option<PathBuf> {
        Some(self.root.join(key).join("made")).filter(|made| made.exists())
    }

    /// Takes the lock that lets one run do the setup, while the others wait for its result.
    pub(crate) async fn lock(&self, key: &str) -> Result<File> {
        fs::create_dir_all(self.root.join(key))?;
        Ok(lock::acquire(&self.root.join(key).join("setup.lock")).await?)
    }

    /// Marks the setup as used, and protects it from removal until the file is dropped.
    pub(crate) async fn hold(&self, key: &str) -> Result<File> {
        fs::create_dir_all(&self.root)?;
        Ok(lock::share(&self.root.join(format!("{key}.used"))).await?)
    }

    /// Makes `space`, which must not exist, a copy of what was made.
    pub(crate) async fn restore(&self, key: &str, space: &Path, halted: &CancellationToken) -> Result<()> {
        let folder = self.root.join(key);
        match fs::rename(folder.join("spare"), space) {
            Ok(()) => Ok(()),
            Err(_) => self.copy(&folder.join("made"), space, halted).await,
        }
    }

    /// Stores `space` as the cached setup. The caller must hold the setup's lock.
    pub(crate) async fn store(&self, key: &str, space: &Path, halted: &CancellationToken) -> Result<()> {
        self.remove_oldest_of_loop(key).await?;
        self.copy_whole(space, &self.root.join(key).join("made"), halted).await
    }

    /// Makes the copy that the next run takes, unless it exists.
    pub(crate) async fn make_spare(&self, key: &str, halted: &CancellationToken) -> Result<()> {
        let _held = self.hold(key).await?;
        let folder = self.root.join(key);
        let _lock = lock::acquire(&folder.join("spare.lock")).await?;
        match self.made(key).filter(|_| !folder.join("spare").exists()) {
            Some(made) => self.copy_whole(&made, &folder.join("spare"), halted).await,
            None => Ok(()),
        }
    }

    /// Copies through a draft, so that `to` appears complete or not at all.
    async fn copy_whole(&self, from: &Path, to: &Path, halted: &CancellationToken) -> Result<()> {
        let draft = to.with_extension("draft");
        remove_tree(&draft).await?;
        self.copy(from, &draft, halted).await?;
        process::rename_synced(&draft, to).await
    }

    /// Copies a setup. The copying runs in a sandbox, because what `setup` wrote is not trusted.
    async fn copy(&self, from: &Path, to: &Path, halted: &CancellationToken) -> Result<()> {
        self.sandboxes.make_folder(to)?;
        let copy = Spec::bash("cp -a --reflink=auto /rondo/from/{home,tmp,work} /rondo/to/", Resources::housekeeping());
        let copy = copy.without_toolchains().read_only(from, "/rondo/from").writable(to, "/rondo/to");
        let exit = self.sandboxes.start(copy).await?.wait(|_, _| {}, halted.cancelled()).await?;
        ensure!(exit.code == 0, "what `setup` made could not be copied; the disk may be full");
        Ok(())
    }

    /// Lists the setups, beginning with the one that was used last.
    pub(crate) fn list(&self) -> Vec<CachedSetup> {
        let setup = |mark: fs::DirEntry| {
            let key = mark.file_name().to_str()?.strip_suffix(".used")?.to_owned();
            Some(CachedSetup { unused_for: time_since_change(&mark.path())?, key })
        };
        let mut all: Vec<CachedSetup> =
            fs::read_dir(&self.root).into_iter().flatten().flatten().filter_map(setup).collect();
        all.sort_by_key(|setup| setup.unused_for);
        all
    }

    /// Removes a setup unless a run is using it.
    pub(crate) async fn remove(&self, CachedSetup { key, .. }: &CachedSetup) -> Result<()> {
        let mark = self.root.join(format!("{key}.used"));
        let Some(_unused) = lock::try_acquire(&mark)? else { return Ok(()) };
        let folder = self.root.join(key);
        // The folders are renamed first, so that a crash leaves nothing that looks complete.
        for part in ["made", "spare"] {
            let _ = fs::rename(folder.join(part), folder.join(part).with_extension("old"));
        }
        remove_tree(&folder).await?;
        Ok(fs::remove_file(mark)?)
    }

    /// Removes the setups beyond the latest few of the loop that the key `new` belongs to.
    async fn remove_oldest_of_loop(&self, new: &str) -> Result<()> {
        let loop_of = |key: &str| key.split_once('.').map(|(loop_id, _)| loop_id.to_owned());
        let mut others = self.list();
        others
            .retain(|other| loop_of(&other.key) == loop_of(new) && other.key != new && self.made(&other.key).is_some());
        for old in others.iter().skip(KEPT_FOR_A_LOOP) {
            self.remove(old).await?;
        }
        Ok(())
    }
}
