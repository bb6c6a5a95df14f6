//! What the `setup` of environments has made, kept by a digest of its inputs.
//!
//! ```text
//! KEY/made     home, work and tmp as setup left them, less the repository's own files. No sandbox writes to it.
//! KEY/spare    a copy, which the next run takes by one rename. Another is made while that run works.
//! ```
//!
//! So a run starts at once however much was installed, can change all of it, and needs no overlay file system.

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
/// Of one loop's, beside the one that is being made.
const KEPT_FOR_A_LOOP: usize = 2;

#[derive(Clone)]
pub(crate) struct Setups {
    root: PathBuf,
    sandboxes: Arc<Sandboxes>,
}

impl Setups {
    pub(crate) fn new(root: PathBuf, sandboxes: Arc<Sandboxes>) -> Self {
        Self { root, sandboxes }
    }

    pub(crate) fn made(&self, key: &str) -> Option<PathBuf> {
        Some(self.root.join(key).join("made")).filter(|made| made.exists())
    }

    /// Held by the one run that does the setup, while the others wait for its result.
    pub(crate) async fn lock(&self, key: &str) -> Result<File> {
        fs::create_dir_all(self.root.join(key))?;
        Ok(lock::acquire(&self.root.join(key).join("setup.lock")).await?)
    }

    /// Held while a run needs the setup, so that it is not removed. It also marks it as used.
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

    /// The caller holds the lock.
    pub(crate) async fn keep(&self, key: &str, space: &Path, halted: &CancellationToken) -> Result<()> {
        self.remove_old(key).await?;
        self.copy_whole(space, &self.root.join(key).join("made"), halted).await
    }

    pub(crate) async fn make_spare(&self, key: &str, halted: &CancellationToken) -> Result<()> {
        let _held = self.hold(key).await?;
        let folder = self.root.join(key);
        let _lock = lock::acquire(&folder.join("spare.lock")).await?;
        match self.made(key).filter(|_| !folder.join("spare").exists()) {
            Some(made) => self.copy_whole(&made, &folder.join("spare"), halted).await,
            None => Ok(()),
        }
    }

    async fn copy_whole(&self, from: &Path, to: &Path, halted: &CancellationToken) -> Result<()> {
        let draft = to.with_extension("draft");
        remove_tree(&draft).await?;
        self.copy(from, &draft, halted).await?;
        process::rename_synced(&draft, to).await
    }

    /// In a sandbox, because what `setup` wrote is a stranger's work.
    async fn copy(&self, from: &Path, to: &Path, halted: &CancellationToken) -> Result<()> {
        self.sandboxes.make_folder(to)?;
        let copy = Spec::bash("cp -a --reflink=auto /rondo/from/{home,tmp,work} /rondo/to/", Resources::housekeeping());
        let copy = copy.without_toolchains().read_only(from, "/rondo/from").writable(to, "/rondo/to");
        let exit = self.sandboxes.start(copy).await?.wait(|_, _| {}, halted.cancelled()).await?;
        ensure!(exit.code == 0, "what `setup` made could not be copied; the disk may be full");
        Ok(())
    }

    /// A key begins with its loop's id and a dot.
    async fn remove_old(&self, new: &str) -> Result<()> {
        let unused_for = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let marks = fs::read_dir(&self.root)?.flatten().map(|entry| entry.path());
        let mut marks: Vec<_> = marks
            .filter(|path| path.extension() == Some("used".as_ref()))
            .filter_map(|mark| Some((unused_for(&mark)?, mark)))
            .collect();
        marks.sort();
        let family = self.root.join(new).with_extension("");
        let mut relatives = 0;
        for (unused_for, mark) in marks {
            let folder = mark.with_extension("");
            let is_relative = folder.with_extension("") == family;
            relatives += usize::from(is_relative);
            let is_old = unused_for > KEPT_UNUSED_FOR || (is_relative && relatives > KEPT_FOR_A_LOOP + 1);
            if is_old && let Some(_unused) = lock::try_acquire(&mark)? {
                // The name goes first, so that a crash leaves nothing that looks whole.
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
