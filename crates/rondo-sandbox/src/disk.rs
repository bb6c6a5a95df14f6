//! Holds a folder to a size by measuring it, because an ordinary user can set no quota.

use std::{
    collections::HashSet,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use walkdir::WalkDir;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// Measuring takes at most this share of one core.
const PAUSE_PER_WALK: u32 = 20;
const NEARLY_FULL: u64 = 1 << 30;
/// Charged for every entry, so that empty files cannot use up the inodes for free.
const ENTRY_BYTES: u64 = 512;

pub(crate) struct Watch {
    folder: PathBuf,
    limit: u64,
    free_at_start: u64,
}

impl Watch {
    pub(crate) fn new((folder, limit): (PathBuf, u64)) -> Self {
        Self { free_at_start: free_bytes(&folder), folder, limit }
    }

    pub(crate) async fn until_full(&self) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            if self.is_full().await {
                return;
            }
            pause = SHORTEST_PAUSE.max(began.elapsed() * PAUSE_PER_WALK);
        }
    }

    pub(crate) async fn is_full(&self) -> bool {
        let (folder, limit) = (self.folder.clone(), self.limit);
        let (seen, saw_all) = tokio::task::spawn_blocking(move || measure(&folder, limit)).await.unwrap_or((0, false));
        // What cannot be seen, such as a closed folder or a deleted file that is still open, shows as lost free space.
        // Others use the disk too, so that only counts when something is hidden or the disk is about to fill.
        let free = free_bytes(&self.folder);
        seen > limit || (self.free_at_start.saturating_sub(free) > limit && (!saw_all || free < NEARLY_FULL))
    }
}

/// The bytes in use, counted up to `limit`, and whether every entry could be read. No link is followed.
fn measure(folder: &Path, limit: u64) -> (u64, bool) {
    let (mut bytes, mut saw_all, mut linked) = (0, true, HashSet::new());
    for entry in WalkDir::new(folder) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(file) if file.is_file() && file.nlink() > 1 && !linked.insert(file.ino()) => bytes += ENTRY_BYTES,
            Ok(file) => bytes += ENTRY_BYTES + file.blocks() * 512,
            Err(error) => saw_all &= error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound),
        }
        if bytes > limit {
            break;
        }
    }
    (bytes, saw_all)
}

fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
