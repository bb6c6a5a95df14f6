//! Decides which process drives which run. The process holds a lock in the run's folder, which the kernel releases if
//! the process dies.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use rondo_core::ids::RunId;
use rondo_sandbox::lock;

pub(crate) const LOCK: &str = "lock";
/// The file whose time says when a trial began, since it has no row.
pub(crate) const TRIAL_MARK: &str = "began";

/// The folder that holds each run's folder, with its lock.
#[derive(Clone)]
pub(crate) struct RunLocks {
    root: PathBuf,
}

impl RunLocks {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub(crate) fn folder(&self, run: RunId) -> PathBuf {
        self.root.join(run.to_string())
    }

    pub(crate) fn runs_with_folders(&self) -> io::Result<impl Iterator<Item = RunId> + use<>> {
        Ok(fs::read_dir(&self.root)?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
    }

    /// Locks the run unless it is locked already, and makes its folder if need be. The lock lasts until the file is
    /// dropped.
    pub(crate) fn try_lock(&self, run: RunId) -> io::Result<Option<File>> {
        fs::create_dir_all(self.folder(run))?;
        self.try_lock_existing(run)
    }

    /// Waits for the run's lock. A worker may still be releasing a run that it has been given again.
    pub(crate) async fn lock(&self, run: RunId) -> io::Result<File> {
        fs::create_dir_all(self.folder(run))?;
        lock::acquire(&self.folder(run).join(LOCK)).await
    }

    /// Removes a folder that was made only to hold the lock, which the caller has.
    pub(crate) fn remove_if_only_locked(&self, run: RunId) -> io::Result<()> {
        let has_only_the_lock = fs::read_dir(self.folder(run))?.count() == 1;
        if has_only_the_lock { fs::remove_dir_all(self.folder(run)) } else { Ok(()) }
    }

    /// Tells whether the run has a folder that no process has locked.
    pub(crate) fn is_abandoned(&self, run: RunId) -> bool {
        self.try_lock_existing(run).is_ok_and(|lock| lock.is_some())
    }

    fn try_lock_existing(&self, run: RunId) -> io::Result<Option<File>> {
        lock::try_acquire(&self.folder(run).join(LOCK))
    }
}
