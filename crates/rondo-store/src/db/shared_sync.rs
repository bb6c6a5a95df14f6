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

use rondo_core::problem::Problem;
use tokio::sync::Mutex;

use super::error::Result;

pub(super) struct SharedSync {
    log: PathBuf,
    commits: AtomicU64,
    /// The number of commits that are known to be on disk, or `None` once a sync has failed. It is locked for as long as
    /// a sync takes.
    synced: Mutex<Option<u64>>,
}

impl SharedSync {
    pub(super) fn new(database: &Path) -> Result<Self> {
        // SQLite keeps the log beside the file that a link leads to.
        let mut log = database.canonicalize()?.into_os_string();
        log.push("-wal");
        Ok(Self { log: log.into(), commits: AtomicU64::new(0), synced: Mutex::new(Some(0)) })
    }

    /// Returns once the commit that has just been made is on disk.
    pub(super) async fn after_commit(&self) -> Result<()> {
        let own = self.commits.fetch_add(1, SeqCst) + 1;
        let mut synced = self.synced.lock().await;
        // Linux reports a failed write once, and drops the page, so a later sync that succeeds would prove nothing.
        let failed =
            || Problem::new("the disk has failed to store the database's log", "check it, and start Rondo again");
        if synced.ok_or_else(failed)? >= own {
            return Ok(());
        }
        let covered = self.commits.load(SeqCst);
        let result = match File::open(&self.log) {
            // The log is only removed once all of it has been synced into the database.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            opened => {
                let log = opened?;
                tokio::task::spawn_blocking(move || log.sync_data()).await?
            }
        };
        *synced = result.is_ok().then_some(covered);
        Ok(result?)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn every_commit_is_covered_until_a_sync_fails() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("rondo.db");
        fs::write(&database, "").unwrap();
        let sync = SharedSync::new(&database).unwrap();
        fs::write(&sync.log, "frames").unwrap();
        assert!(join_all([(); 3].map(|()| sync.after_commit())).await.iter().all(Result::is_ok));
        assert_eq!(*sync.synced.lock().await, Some(3));

        // This device cannot be synced.
        fs::remove_file(&sync.log).unwrap();
        std::os::unix::fs::symlink("/dev/null", &sync.log).unwrap();
        assert!(join_all([(); 3].map(|()| sync.after_commit())).await.iter().all(Result::is_err));
        fs::remove_file(&sync.log).unwrap();
        fs::write(&sync.log, "frames").unwrap();
        assert!(sync.after_commit().await.unwrap_err().to_string().contains("has failed to store"));
    }
}
