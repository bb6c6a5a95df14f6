//! Keeps one sandbox started ahead of need, so that the next one of the same shape does not wait for bubblewrap.
//!
//! A ready sandbox has all its mounts, and its init waits for its settings. In the place of a run's own folders and files
//! it has empty stand-ins. A mount follows its source through a rename, so those are moved to where the run has its own.
//! That only works while the run's folders are empty, as they are for the first attempt of a run with no repository.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, chown},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tempfile::TempDir;

use crate::{
    Mount,
    launch::{Launched, Launcher},
    spec::Entry,
};

/// The next sandbox is started this much later, so that it takes no processor from the start of this one.
const PAUSE: Duration = Duration::from_millis(10);

/// The place for the ready sandbox. Its clones share that place.
#[derive(Clone)]
pub(crate) struct ReadyPlace {
    /// The folder in which the stand-ins are made.
    folder: PathBuf,
    ready: Arc<Mutex<Option<Ready>>>,
}

struct Ready {
    shape: Shape,
    launched: Launched,
    stand_ins: TempDir,
}

/// All that decides whether two sandboxes can stand for each other.
#[derive(PartialEq)]
pub(crate) struct Shape {
    /// The sandbox's file system. Each of the run's own sources is named by its position among those.
    entries: Vec<Entry>,
    /// The device and the inode of every other source, since one may have been replaced under the same name.
    identities: Vec<(u64, u64)>,
    /// Whether each of the run's own sources is a folder.
    are_folders: Vec<bool>,
}

impl Shape {
    /// Gives the shape of a sandbox and the run's own sources, unless one of those is a folder with something in it.
    pub(crate) fn of(entries: &[Entry], own_folder: Option<&Path>) -> Option<(Self, Vec<PathBuf>)> {
        let mut shape = Self { entries: entries.to_vec(), identities: Vec::new(), are_folders: Vec::new() };
        let mut own: Vec<PathBuf> = Vec::new();
        for entry in &mut shape.entries {
            let Entry::Mount(Mount { source, .. }) = entry else { continue };
            let metadata = source.metadata().ok()?;
            if own_folder.is_none_or(|folder| !source.starts_with(folder)) {
                shape.identities.push((metadata.dev(), metadata.ino()));
                continue;
            }
            if !own.contains(source) {
                (!metadata.is_dir() || fs::read_dir(&source).ok()?.next().is_none()).then_some(())?;
                own.push(source.clone());
                shape.are_folders.push(metadata.is_dir());
            }
            *source = own.iter().position(|known| known == source)?.to_string().into();
        }
        Some((shape, own))
    }
}

impl ReadyPlace {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, ready: Arc::default() }
    }

    /// Gives the ready sandbox if it has this shape, with its stand-ins in the place of the run's `own` sources.
    pub(crate) async fn take(&self, shape: &Shape, own: &[PathBuf]) -> Option<Launched> {
        let Ready { mut launched, stand_ins, .. } = self.ready().take().filter(|ready| ready.shape == *shape)?;
        // bubblewrap finds the stand-ins by their names, so they must stay until it has mounted them.
        launched.until_mounted().await.ok()?;
        let mut moves = own.iter().enumerate().map(|(index, own)| (stand_ins.path().join(index.to_string()), own));
        moves.try_for_each(|(stand_in, own)| replace(own, &stand_in)).ok().map(|()| launched)
    }

    /// Starts the next sandbox of this shape in the background, unless one is ready by then.
    pub(crate) fn refill(&self, shape: Shape, launcher: Launcher) {
        let place = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PAUSE).await;
            let mut ready = place.ready();
            if ready.is_none() {
                // A run that finds none starts its own, and reports whatever has gone wrong here.
                *ready = place.start(shape, &launcher).ok();
            }
        });
    }

    fn start(&self, shape: Shape, launcher: &Launcher) -> anyhow::Result<Ready> {
        let stand_ins = tempfile::Builder::new().prefix("ready-").tempdir_in(&self.folder)?;
        for (index, is_folder) in shape.are_folders.iter().enumerate() {
            let stand_in = stand_ins.path().join(index.to_string());
            if *is_folder { fs::create_dir(stand_in) } else { fs::write(stand_in, "") }?;
        }
        let mut entries = shape.entries.clone();
        for entry in &mut entries {
            if let Entry::Mount(Mount { source, .. }) = entry {
                // Joining leaves an absolute path as it is.
                *source = stand_ins.path().join(&source);
            }
        }
        Ok(Ready { launched: launcher.launch(&entries, None)?, shape, stand_ins })
    }

    fn ready(&self) -> MutexGuard<'_, Option<Ready>> {
        self.ready.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Puts a stand-in in the place of an empty folder or of a file, with its owner, its mode and its content.
fn replace(own: &Path, stand_in: &Path) -> io::Result<()> {
    let metadata = own.metadata()?;
    if !metadata.is_dir() {
        fs::copy(own, stand_in)?;
    }
    chown(stand_in, Some(metadata.uid()), Some(metadata.gid()))?;
    fs::set_permissions(stand_in, metadata.permissions())?;
    fs::rename(stand_in, own)
}
