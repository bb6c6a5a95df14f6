//! Caches what the `setup` of an environment has made, under a digest of its inputs.
//!
//! ```text
//! KEY/made      home, work and tmp as setup left them, less the repository's own files. No sandbox writes to it.
//! KEY/spares/   clean spaces with that and a checkout. A large repository with no setup has a key for these alone.
//! KEY/users/    a file for each loop that has used the key, whose time says when.
//! ```

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use rondo_core::ids::LoopId;
use rondo_sandbox::{Resources, Sandboxes, Spec, lock, process, remove_tree, time_since_change};
use tokio_util::sync::CancellationToken;

use super::spares::Spares;

/// The number of setups that are kept for one loop, beside the one that is being made.
const KEPT_FOR_A_LOOP: usize = 2;

#[derive(Clone)]
pub(crate) struct SetupCache {
    root: PathBuf,
    sandboxes: Arc<Sandboxes>,
}

pub(crate) struct CachedSetup {
    pub(crate) unused_for: Duration,
    /// The loops that have used it, each with the time since then.
    pub(crate) users: HashMap<LoopId, Duration>,
    pub(crate) key: String,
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

    pub(crate) fn record_use(&self, key: &str, user: LoopId) -> Result<()> {
        fs::create_dir_all(self.users(key))?;
        Ok(File::create(self.users(key).join(user.to_string())).map(drop)?)
    }

    pub(crate) fn spares(&self, key: &str) -> Spares {
        Spares(self.root.join(key).join("spares"))
    }

    /// Stores `space` as the cached setup. The caller must hold the setup's lock.
    pub(crate) async fn store(&self, key: &str, user: LoopId, space: &Path, halted: &CancellationToken) -> Result<()> {
        self.release_oldest(user).await?;
        self.copy_whole(space, &self.root.join(key).join("made"), halted).await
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
            let user =
                |file: fs::DirEntry| Some((file.file_name().to_str()?.parse().ok()?, time_since_change(&file.path())?));
            let users = fs::read_dir(self.users(&key)).into_iter().flatten().flatten().filter_map(user).collect();
            Some(CachedSetup { unused_for: time_since_change(&mark.path())?, users, key })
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
        for part in ["made", "spares"] {
            let _ = fs::rename(folder.join(part), folder.join(part).with_extension("old"));
        }
        remove_tree(&folder).await?;
        Ok(fs::remove_file(mark)?)
    }

    /// Makes room for a loop's new setup. The loop keeps its latest few, without their spares. A setup that another loop
    /// uses is left whole.
    async fn release_oldest(&self, user: LoopId) -> Result<()> {
        let mut own = self.list();
        own.retain(|setup| setup.users.contains_key(&user) && self.made(&setup.key).is_some());
        own.sort_by_key(|setup| setup.users[&user]);
        for replaced in own.iter().filter(|setup| setup.users.len() == 1) {
            self.spares(&replaced.key).keep_newest(0).await?;
        }
        for old in own.iter().skip(KEPT_FOR_A_LOOP) {
            match old.users.len() {
                1 => self.remove(old).await?,
                _ => remove_tree(&self.users(&old.key).join(user.to_string())).await?,
            }
        }
        Ok(())
    }

    fn users(&self, key: &str) -> PathBuf {
        self.root.join(key).join("users")
    }
}
