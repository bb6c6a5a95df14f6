//! Makes SQLite's commits durable in batches.
//!
//! SQLite would sync its log at each commit, and hold up every other writer meanwhile. Here it only writes the log. The
//! committer then waits for a sync, and one sync serves all commits that came before it began.

use std::{
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use tokio::sync::Mutex;

use super::error::Result;

pub(super) struct SharedSync {
    log: PathBuf,
    commits: AtomicU64,
    /// The number of commits that are known to be on disk. It is locked for as long as a sync takes.
    synced: Mutex<u64>,
}

impl SharedSync {
    pub(super) fn new(database: &Path) -> Result<Self> {
        // SQLite keeps the log beside the file that a link leads to.
        let mut log = database.canonicalize()?.into_os_string();
        log.push("-wal");
        Ok(Self { log: log.into(), commits: AtomicU64::new(0), synced: Mutex::new(0) })
    }

    /// Returns once the commit that has just been made is on disk.
    pub(super) async fn after_commit(&self) -> Result<()> {
        let own = self.commits.fetch_add(1, SeqCst) + 1;
        let mut synced = self.synced.lock().await;
        if *synced < own {
            let covered = self.commits.load(SeqCst);
            let log = self.log.clone();
            match tokio::task::spawn_blocking(move || File::open(log)?.sync_data()).await? {
                // The log is only removed once all of it has been synced into the database.
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                Ok(()) | Err(_) => *synced = covered,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn every_commit_is_covered_and_a_sync_that_fails_covers_none() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("rondo.db");
        fs::write(&database, "").unwrap();
        let sync = SharedSync::new(&database).unwrap();
        // This device cannot be synced.
        std::os::unix::fs::symlink("/dev/null", &sync.log).unwrap();
        assert!(join_all([(); 3].map(|()| sync.after_commit())).await.iter().all(Result::is_err));
        assert_eq!(*sync.synced.lock().await, 0);

        fs::remove_file(&sync.log).unwrap();
        fs::write(&sync.log, "frames").unwrap();
        assert!(join_all([(); 3].map(|()| sync.after_commit())).await.iter().all(Result::is_ok));
        assert_eq!(*sync.synced.lock().await, 6);
    }
}
