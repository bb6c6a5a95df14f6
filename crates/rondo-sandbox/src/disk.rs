//! Holds a folder to a size by measuring it, because an ordinary user can set no quota.

use std::{
    collections::{HashMap, HashSet},
    fs,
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

#[derive(Clone)]
pub(crate) struct Watch {
    folder: PathBuf,
    limit: u64,
    free_at_start: u64,
    /// The process from which all of the sandbox descends.
    ancestor: Option<u32>,
}

impl Watch {
    pub(crate) fn new((folder, limit): (PathBuf, u64), ancestor: Option<u32>) -> Self {
        Self { free_at_start: free_bytes(&folder), folder, limit, ancestor }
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
        let watch = self.clone();
        tokio::task::spawn_blocking(move || watch.measure_now()).await.unwrap_or(false)
    }

    fn measure_now(&self) -> bool {
        let (seen, saw_all) = measure(&self.folder, self.limit);
        let free = free_bytes(&self.folder);
        if seen > self.limit || self.free_at_start.saturating_sub(free) <= self.limit {
            return seen > self.limit;
        }
        // The disk has lost more than the limit, but others use it too. That is laid on this sandbox if it has closed a
        // folder to view, or the disk is about to fill.
        !saw_all || free < NEARLY_FULL || seen + self.ancestor.map_or(0, deleted_but_open) > self.limit
    }
}

/// The bytes of the files that a process and its descendants hold open, and that have no name any more.
fn deleted_but_open(ancestor: u32) -> u64 {
    let entries = |folder: String| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut processes = vec![ancestor.to_string()];
    let mut sizes = HashMap::new();
    while let Some(process) = processes.pop() {
        for children in
            entries(format!("/proc/{process}/task")).filter_map(|task| fs::read_to_string(task.join("children")).ok())
        {
            processes.extend(children.split_whitespace().map(str::to_owned));
        }
        let files = entries(format!("/proc/{process}/fd")).filter_map(|file| file.metadata().ok());
        sizes.extend(
            files.filter(|file| file.is_file() && file.nlink() == 0).map(|file| (file.ino(), file.blocks() * 512)),
        );
    }
    sizes.values().sum()
}

/// The bytes in use, counted up to `limit`, and whether every entry could be read. No link is followed.
fn measure(folder: &Path, limit: u64) -> (u64, bool) {
    let mut bytes = 0;
    let mut saw_all = true;
    let mut linked = HashSet::new();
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

pub fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
