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
use rondo_sandbox::{Resources, Sandboxes, Spec, lock, process, remove_tree};
use tokio_util::sync::CancellationToken;

const KEPT_UNUSED_FOR: Duration = Duration::from_hours(14 * 24);
/// The number of setups that are kept for one loop, beside the one that is being made.
const KEPT_FOR_A_LOOP: usize = 2;

#[derive(Clone)]
pub(crate) struct SetupCache {
    root: PathBuf,
    sandboxes: Arc<Sandboxes>,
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
        self.remove_old(key).await?;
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

    /// Removes the setups that have long been unused, and the oldest ones of the loop that `new` belongs to. A key
    /// begins with its loop's id and a dot.
    async fn remove_old(&self, new: &str) -> Result<()> {
        let unused_for = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let marks = fs::read_dir(&self.root)?.flatten().map(|entry| entry.path());
        let mut marks: Vec<_> = marks
            .filter(|path| path.extension() == Some("used".as_ref()))
            .filter_map(|mark| Some((unused_for(&mark)?, mark)))
            .collect();
        marks.sort();
        let loop_prefix = self.root.join(new).with_extension("");
        let mut in_same_loop = 0;
        for (unused_for, mark) in marks {
            let folder = mark.with_extension("");
            let is_same_loop = folder.with_extension("") == loop_prefix;
            in_same_loop += usize::from(is_same_loop);
            let is_old = unused_for > KEPT_UNUSED_FOR || (is_same_loop && in_same_loop > KEPT_FOR_A_LOOP + 1);
            if is_old && let Some(_unused) = lock::try_acquire(&mark)? {
                // The folders are renamed first, so that a crash leaves nothing that looks complete.
                for part in ["made", "spare"] {
                    let _ = fs::rename(folder.join(part), folder.join(part).with_extension("old"));
                }
                remove_tree(&folder).await?;
                fs::remove_file(mark)?;
            }
        }
        Ok(())
    }
}
