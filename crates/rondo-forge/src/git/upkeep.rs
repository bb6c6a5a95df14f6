//! This module keeps mirrors small: it packs them, drops the commits that nobody needs, and removes whole mirrors.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::PoisonError,
    time::Duration,
};

use anyhow::Result;
use rondo_core::{ids::LoopId, run::Base, units::MIB};
use rondo_sandbox::{lock, remove_tree, time_since_change};

use super::{command::git_tethered, mirror::Mirrors};

/// The name of the lock that is held while stored data is rewritten, and while a backup reads it.
pub const MAINTENANCE_LOCK: &str = "maintenance";
/// The folder of a mirror with an empty file for each loop that has used it.
const USERS: &str = "users";
const MOST_PACKS: usize = 30;
/// Loose objects are spread evenly over 256 folders, so this many in one stand for about a thousand.
const MOST_LOOSE_IN_A_FOLDER: usize = 3;

/// A mirror that is on disk.
pub struct Mirror {
    pub path: PathBuf,
}

impl Mirrors {
    /// Records that a loop works in the mirror of `base`.
    pub fn record_use(&self, base: &Base, loop_id: LoopId) -> Result<()> {
        let users = self.path(base).join(USERS);
        fs::create_dir_all(&users)?;
        Ok(File::create(users.join(loop_id.to_string())).map(drop)?)
    }

    pub fn list(&self) -> Vec<Mirror> {
        let folders = children(&self.root).filter(|path| path.extension() == Some("git".as_ref()));
        folders.map(|path| Mirror { path }).collect()
    }

    /// Packs those of the mirrors that this process has added to, and that have grown loose.
    pub async fn pack_changed(&self) -> Result<()> {
        let changed = std::mem::take(&mut *self.changed.lock().unwrap_or_else(PoisonError::into_inner));
        for mirror in changed.into_iter().map(|path| Mirror { path }).filter(Mirror::is_loose) {
            self.pack(&mirror).await?;
        }
        Ok(())
    }

    /// Packs a mirror. Objects that nothing refers to stay for a day, because a delivery may be using them.
    pub async fn pack(&self, mirror: &Mirror) -> Result<()> {
        let _lock = self.lock_for_maintenance().await?;
        if !mirror.path.exists() {
            return Ok(());
        }
        let gc = ["--git-dir=.", "-c", "gc.packRefs=false", "gc", "--quiet", "--prune=1.day.ago"];
        git_tethered(&mirror.path, &[], &gc).await.map(drop)
    }

    /// Removes a mirror, unless it is being fetched into or `is_unneeded` no longer holds once it is locked.
    pub async fn remove(&self, mirror: &Mirror, is_unneeded: impl Future<Output = Result<bool>>) -> Result<()> {
        let _maintenance = self.lock_for_maintenance().await?;
        let Some(_lock) = lock::try_acquire(&mirror.path.with_extension("lock"))? else { return Ok(()) };
        let old = mirror.path.with_extension("old");
        remove_tree(&old).await?;
        if is_unneeded.await? {
            // It is renamed first, so that a crash leaves nothing that looks complete.
            fs::rename(&mirror.path, &old)?;
        }
        remove_tree(&old).await
    }

    pub async fn lock_for_maintenance(&self) -> Result<File> {
        Ok(lock::acquire(&self.root.join(MAINTENANCE_LOCK).with_extension("lock")).await?)
    }
}

impl Mirror {
    pub fn users(&self) -> Vec<LoopId> {
        children(&self.path.join(USERS)).filter_map(|mark| mark.file_name()?.to_str()?.parse().ok()).collect()
    }

    /// Gives the time since a run has last used the mirror, or something was last fetched into it.
    pub fn unused_for(&self) -> Duration {
        let marks = children(&self.path.join(USERS)).chain([self.path.join("FETCH_HEAD"), self.path.join("HEAD")]);
        marks.filter_map(|mark| time_since_change(&mark)).min().unwrap_or_default()
    }

    /// Lets go of the commits that were first needed longer ago than `age`, but for the latest and those in `needed`.
    pub fn release_commits(&self, age: Duration, needed: &BTreeSet<String>) -> Result<()> {
        let references = children(&self.path.join("refs/rondo"));
        let mut by_age: Vec<_> = references.filter_map(|file| Some((time_since_change(&file)?, file))).collect();
        by_age.sort();
        for (_, file) in by_age.iter().skip(1).filter(|(own_age, _)| *own_age >= age) {
            if !needed.contains(&*file.file_name().unwrap_or_default().to_string_lossy()) {
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    /// Tells whether packing would gain much. Waiting until the later packs are half the size of the largest keeps the
    /// work of packing in proportion to what is fetched.
    fn is_loose(&self) -> bool {
        let objects = self.path.join("objects");
        let packs = children(&objects.join("pack")).filter(|file| file.extension() == Some("pack".as_ref()));
        let sizes: Vec<u64> = packs.filter_map(|pack| Some(pack.metadata().ok()?.len())).collect();
        let largest = sizes.iter().copied().max().unwrap_or_default();
        sizes.len() > MOST_PACKS
            || sizes.iter().sum::<u64>() - largest > MIB.max(largest / 2)
            || children(&objects.join("17")).count() > MOST_LOOSE_IN_A_FOLDER
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
