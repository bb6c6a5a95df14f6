//! Keeps clean spaces between runs. A run takes one by a single rename, however many files it has.
//!
//! An overlay would start as fast, but an ordinary user's cannot rename a folder of its lower layer, and a container's
//! disk cannot hold one at all.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rondo_sandbox::remove_tree;
use uuid::Uuid;

/// The number of spares that one key keeps, which is enough for two checked runs at once.
pub(crate) const MOST_SPARES: usize = 4;
/// The file systems that are known to give a file a new time of change at every write, through a mapping too.
const EXACT_FILE_SYSTEMS: [(u64, &str); 3] = [(0xef53, "ext4"), (0x5846_5342, "XFS"), (0x9123_683e, "Btrfs")];
/// A spare that is being removed has this variant, so that no run takes it.
const DISCARDED: &str = "discarded";

/// How a machine gets a run's spaces ready for the next run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reuse {
    /// Only what a sandbox has touched is made again. The text names the file system.
    Cleaned(&'static str),
    /// The file system may not show every change, so all is made again, though before the next run needs it.
    Rebuilt,
    /// The spares would lie on another file system than the runs, so each run makes its own spaces.
    Never,
}

/// The folder with one key's spares. Each is named after its variant, and then by a UUID, which sorts by time.
pub(crate) struct Spares(pub(super) PathBuf);

impl Reuse {
    pub(super) fn probe(runs: &Path, setups: &Path) -> Result<Self> {
        if runs.metadata()?.dev() != setups.metadata()?.dev() {
            return Ok(Self::Never);
        }
        let kind = u64::try_from(rustix::fs::statfs(runs)?.f_type).ok();
        let exact = EXACT_FILE_SYSTEMS.into_iter().find(|(magic, _)| Some(*magic) == kind);
        Ok(exact.map_or(Self::Rebuilt, |(_, name)| Self::Cleaned(name)))
    }
}

impl Spares {
    /// Moves the newest spare of a variant to `space`, which must not exist, and tells whether there was one.
    pub(crate) fn take(&self, variant: &str, space: &Path) -> bool {
        let mut fitting = self.newest_first().into_iter().filter(|spare| spare.file_stem() == Some(variant.as_ref()));
        // Another run may take a spare first.
        fitting.any(|spare| fs::rename(spare, space).is_ok())
    }

    /// Keeps a clean space, and removes the oldest spares if that makes too many.
    pub(crate) async fn put(&self, variant: &str, space: &Path) -> Result<()> {
        fs::create_dir_all(&self.0)?;
        fs::rename(space, self.new_name(variant))?;
        self.keep_newest(MOST_SPARES).await
    }

    pub(crate) async fn keep_newest(&self, count: usize) -> Result<()> {
        for spare in self.newest_first().into_iter().skip(count) {
            let discarded = spare.with_file_name(DISCARDED).with_extension(spare.extension().unwrap_or_default());
            if fs::rename(spare, &discarded).is_ok() {
                remove_tree(&discarded).await?;
            }
        }
        Ok(())
    }

    fn newest_first(&self) -> Vec<PathBuf> {
        let mut spares: Vec<PathBuf> =
            fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.path()).collect();
        spares.sort_by(|one, other| other.extension().cmp(&one.extension()));
        spares
    }

    fn new_name(&self, variant: &str) -> PathBuf {
        self.0.join(variant).with_extension(Uuid::now_v7().to_string())
    }
}
