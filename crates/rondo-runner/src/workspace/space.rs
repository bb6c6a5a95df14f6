//! Names the parts of a space, which is the set of folders that one kind of sandbox works in.
//!
//! ```text
//! work/ home/ tmp/   what the sandboxes mount
//! record/            what Rondo knows of a space that is used again, seen only by its own script
//! used/              those three folders as a sandbox left them, while the space is being cleaned
//! ```

use std::{fs, io, path::PathBuf};

use rondo_core::run::progress::SpareKind;
use rondo_sandbox::{Sandboxes, free_bytes, remove_tree};

pub(super) const PARTS: [&str; 3] = ["work", "home", "tmp"];
pub(super) const RECORD: &str = "record";
pub(super) const MANIFEST: &str = "manifest";
/// The file with the bytes that the clean space takes.
pub(super) const SIZE: &str = "size";
/// The file with those bytes and the disk's free ones together, as they were when a run was given the space.
const ROOM: &str = "room";
/// The file with the id of the boot in which the space was filled. Nothing in it is synced, so a power cut spoils it.
const BOOT: &str = "boot";
/// The file with the key and the variant for which the space was filled.
const KIND: &str = "kind";
const USED: &str = "used";
pub(super) const REMOVED: &str = "removed";

#[derive(Clone)]
pub(crate) struct SpaceFolder(pub(crate) PathBuf);

impl SpaceFolder {
    pub(crate) fn make(&self, sandboxes: &Sandboxes) -> io::Result<()> {
        [""].iter().chain(&PARTS).try_for_each(|part| sandboxes.make_folder(&self.0.join(part)))
    }

    /// Marks a space as one that is to be used again, before it is filled.
    pub(crate) fn begin_record(&self, sandboxes: &Sandboxes, SpareKind { key, variant }: &SpareKind) -> io::Result<()> {
        sandboxes.make_folder(&self.0.join(RECORD))?;
        fs::write(self.in_record(KIND), format!("{key} {variant}"))?;
        fs::write(self.in_record(BOOT), boot_id()?)
    }

    pub(crate) fn has_record(&self) -> bool {
        fs::read(self.in_record(BOOT)).is_ok_and(|boot| boot_id().is_ok_and(|own| own == boot))
    }

    /// Whether the space was filled for this key and variant. They can change when a run is prepared a second time.
    pub(crate) fn is_of_kind(&self, SpareKind { key, variant }: &SpareKind) -> bool {
        fs::read_to_string(self.in_record(KIND)).is_ok_and(|kind| kind == format!("{key} {variant}"))
    }

    /// Whether what sandboxes have changed in the space can be told from the rest.
    pub(crate) fn has_manifest(&self) -> bool {
        self.has_record() && self.in_record(MANIFEST).exists() && !self.used().exists()
    }

    /// Leaves the space with empty folders and its record, and all that sandboxes could write to in `used`.
    pub(crate) async fn set_used_aside(&self, sandboxes: &Sandboxes) -> anyhow::Result<()> {
        sandboxes.make_folder(&self.used())?;
        for part in PARTS {
            // A sandbox may have closed the folder, and it could not be moved then.
            sandboxes.make_folder(&self.0.join(part))?;
            fs::rename(self.0.join(part), self.used().join(part))?;
        }
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if entry.file_name() != RECORD && entry.file_name() != USED {
                remove_tree(&entry.path()).await?;
            }
        }
        Ok(self.make(sandboxes)?)
    }

    /// Whether the folder holds only what was changed in a clean space, with a list of what was removed from that.
    pub(crate) fn holds_changes(&self) -> bool {
        self.0.join(REMOVED).exists()
    }

    pub(crate) fn used(&self) -> PathBuf {
        self.0.join(USED)
    }

    /// Notes the disk's free bytes as a run is given the clean space.
    pub(crate) fn note_room(&self) -> io::Result<()> {
        match self.number(SIZE) {
            Some(size) => fs::write(self.in_record(ROOM), (size + free_bytes(&self.0)).to_string()),
            None => Ok(()),
        }
    }

    pub(super) fn room(&self) -> Option<u64> {
        self.number(ROOM)
    }

    fn number(&self, name: &str) -> Option<u64> {
        fs::read_to_string(self.in_record(name)).ok()?.parse().ok()
    }

    fn in_record(&self, name: &str) -> PathBuf {
        self.0.join(RECORD).join(name)
    }
}

fn boot_id() -> io::Result<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id")
}
