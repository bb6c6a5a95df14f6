//! Which process drives which run. It holds a lock in the run's folder, which the kernel releases if it dies.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use rondo_core::ids::RunId;
use rondo_sandbox::lock;

pub(crate) const LOCK: &str = "lock";

#[derive(Clone)]
pub(crate) struct Claims {
    root: PathBuf,
}

impl Claims {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub(crate) fn folder(&self, run: RunId) -> PathBuf {
        self.root.join(run.to_string())
    }

    pub(crate) fn runs_with_folders(&self) -> io::Result<impl Iterator<Item = RunId> + use<>> {
        Ok(fs::read_dir(&self.root)?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
    }

    /// Makes the run's folder if need be. The claim lasts until the file is dropped.
    pub(crate) fn claim(&self, run: RunId) -> io::Result<Option<File>> {
        fs::create_dir_all(self.folder(run))?;
        self.lock(run)
    }

    /// A worker may still be putting down a run that it has been given again.
    pub(crate) async fn wait_for(&self, run: RunId) -> io::Result<File> {
        fs::create_dir_all(self.folder(run))?;
        lock::acquire(&self.folder(run).join(LOCK)).await
    }

    pub(crate) fn is_abandoned(&self, run: RunId) -> bool {
        self.lock(run).is_ok_and(|lock| lock.is_some())
    }

    fn lock(&self, run: RunId) -> io::Result<Option<File>> {
        lock::try_acquire(&self.folder(run).join(LOCK))
    }
}
