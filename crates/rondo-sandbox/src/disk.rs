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

use crate::DiskLimit;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// The ratio of each pause to the walk before it, which holds measuring to about a twentieth of one core.
const PAUSE_PER_WALK: u32 = 20;
const NEARLY_FULL: u64 = 1 << 30;
/// The bytes that are charged for every entry, so that empty files cannot use up the inodes for free.
const ENTRY_BYTES: u64 = 512;

/// The monitor of one sandbox's disk limit.
#[derive(Clone)]
pub(crate) struct Monitor {
    folder: PathBuf,
    limit: u64,
    room: Option<u64>,
    free_at_start: u64,
    /// The id of the process from which all of the sandbox descends.
    ancestor: Option<u32>,
}

struct Measurement {
    bytes: u64,
    /// Whether every entry could be read.
    saw_all: bool,
}

impl Monitor {
    pub(crate) fn new(DiskLimit { folder, bytes: limit, room }: DiskLimit, ancestor: Option<u32>) -> Self {
        Self { free_at_start: free_bytes(&folder), folder, limit, room, ancestor }
    }

    /// Tells without a walk whether the folder is far below its limit, by how little the whole disk has lost since the
    /// folder was measured. What others free can mislead this, so it only judges a sandbox that has ended.
    pub(crate) fn is_far_from_full(&self) -> bool {
        self.room.is_some_and(|room| room.saturating_sub(free_bytes(&self.folder)) + NEARLY_FULL < self.limit)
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
        let monitor = self.clone();
        tokio::task::spawn_blocking(move || monitor.measure_now()).await.unwrap_or(false)
    }

    fn measure_now(&self) -> bool {
        let Measurement { bytes: seen, saw_all } = measure(&self.folder, self.limit);
        if seen + self.ancestor.map_or(0, deleted_but_open) > self.limit {
            return true;
        }
        // The disk may have lost more than the limit, but others use it too. This sandbox is then blamed if it has made
        // a folder unreadable, or if the disk is about to fill.
        let free = free_bytes(&self.folder);
        self.free_at_start.saturating_sub(free) > self.limit && (!saw_all || free < NEARLY_FULL)
    }
}

/// Adds up the bytes of the deleted files that a process and its descendants hold open.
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
        let on_disk = entries(format!("/proc/{process}/fd")).filter(|file| !is_in_memory(file));
        let files = on_disk.filter_map(|file| file.metadata().ok());
        sizes.extend(
            files.filter(|file| file.is_file() && file.nlink() == 0).map(|file| (file.ino(), file.blocks() * 512)),
        );
    }
    sizes.values().sum()
}

/// Tells whether a descriptor leads to a file from `memfd_create`, which has no name either but takes no disk.
fn is_in_memory(descriptor: &Path) -> bool {
    descriptor.read_link().is_ok_and(|target| target.to_string_lossy().starts_with("/memfd:"))
}

/// Counts the bytes in use, and stops once they exceed `limit`. No link is followed.
fn measure(folder: &Path, limit: u64) -> Measurement {
    let mut bytes = 0;
    let mut saw_all = true;
    let mut linked = HashSet::new();
    for entry in WalkDir::new(folder) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(file) if file.is_file() && file.nlink() > 1 && !linked.insert(file.ino()) => bytes += ENTRY_BYTES,
            Ok(file) => bytes += bytes_on_disk(&file),
            Err(error) => saw_all &= error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound),
        }
        if bytes > limit {
            break;
        }
    }
    Measurement { bytes, saw_all }
}

/// Gives the bytes that one entry counts as.
pub fn bytes_on_disk(entry: &fs::Metadata) -> u64 {
    ENTRY_BYTES + entry.blocks() * 512
}

/// Gives the bytes that an ordinary user may still write to a folder's file system, or 0 if that is not known.
pub fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Gives the time since a file was last written, unless there is no such file.
pub fn time_since_change(path: &Path) -> Option<Duration> {
    Some(path.symlink_metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::{fs::File, io::Write};

    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;

    #[test]
    fn deleted_files_count_even_while_the_disk_gains_free_space() {
        let folder = tempfile::tempdir().unwrap();
        let monitor = Monitor::new(
            DiskLimit { folder: folder.path().to_owned(), bytes: 8 << 20, room: None },
            Some(std::process::id()),
        );
        let monitor = Monitor { free_at_start: 0, ..monitor };
        let bytes = vec![1; 9 << 20];

        let mut in_memory = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
        in_memory.write_all(&bytes).unwrap();
        assert!(!monitor.measure_now());

        let mut deleted = tempfile::tempfile_in(&folder).unwrap();
        deleted.write_all(&bytes).unwrap();
        assert!(monitor.measure_now());
    }
}
