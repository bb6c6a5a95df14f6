//! This module keeps the LFS objects of a mirror. An object gets its name only once it has been verified.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use rondo_core::repository::Pointer;
use rondo_sandbox::time_since_change;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// The folder of a mirror with its objects, all of which can be had again.
pub const CACHE: &str = "lfs";

#[derive(Clone)]
pub struct LfsObjects {
    folder: PathBuf,
}

/// A file that is being written, with its digest so far.
pub(super) struct Incoming {
    file: NamedTempFile,
    digest: Sha256,
    pub(super) size: u64,
}

impl LfsObjects {
    pub fn of_mirror(mirror: PathBuf) -> Self {
        Self { folder: mirror.join(CACHE) }
    }

    pub(super) fn find(&self, pointer: &Pointer) -> Option<PathBuf> {
        Some(self.folder.join(&pointer.oid)).filter(|file| file.exists())
    }

    pub fn has(&self, pointer: &Pointer) -> bool {
        self.find(pointer).is_some()
    }

    /// Copies a file in, under the name of its digest.
    pub async fn add_file(&self, file: PathBuf) -> Result<Pointer> {
        let folder = self.folder.clone();
        let copy = move || {
            let mut incoming = Incoming::new(&folder)?;
            io::copy(&mut File::open(file)?, &mut incoming)?;
            let pointer = incoming.pointer();
            incoming.finish(&folder.join(&pointer.oid)).map(|()| pointer)
        };
        tokio::task::spawn_blocking(copy).await?
    }

    pub(super) fn begin(&self) -> io::Result<Incoming> {
        Incoming::new(&self.folder)
    }

    pub(super) fn accept(&self, incoming: Incoming, expected: &Pointer) -> Result<()> {
        ensure!(incoming.pointer() == *expected, "the server sent other contents than the pointer names");
        incoming.finish(&self.folder.join(&expected.oid))
    }

    /// Puts an object into the folder from which a run's sandboxes read it, and tells whether there is such an object.
    pub fn export(&self, pointer: &Pointer, into: &Path) -> Result<bool> {
        let Some(file) = self.find(pointer) else { return Ok(false) };
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        utimensat(CWD, &file, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty())?;
        fs::create_dir_all(into)?;
        fs::set_permissions(into, Permissions::from_mode(0o755))?;
        let link = into.join(&pointer.oid);
        if !link.exists() {
            // The two folders may lie on different file systems.
            fs::hard_link(&file, &link).or_else(|_| fs::copy(&file, &link).map(drop))?;
        }
        Ok(true)
    }

    /// Removes the cached objects that no run has used for `age`.
    pub fn remove_unused(&self, age: Duration) -> io::Result<()> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| time_since_change(file).is_some_and(|own| own >= age)).try_for_each(fs::remove_file)
    }
}

impl Incoming {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self { file: NamedTempFile::new_in(folder)?, digest: Sha256::new(), size: 0 })
    }

    pub(super) fn pointer(&self) -> Pointer {
        Pointer { oid: hex::encode(self.digest.clone().finalize()), size: self.size }
    }

    /// Gives all that has been written, if that is little enough to be a pointer.
    pub(super) fn small_contents(&self) -> io::Result<Option<Vec<u8>>> {
        let mut contents = Vec::new();
        self.reader()?.take(Pointer::SIZE_LIMIT as u64).read_to_end(&mut contents)?;
        Ok(Some(contents).filter(|contents| contents.len() < Pointer::SIZE_LIMIT))
    }

    pub(super) fn reader(&self) -> io::Result<File> {
        self.file.reopen()
    }

    pub(super) fn finish(self, name: &Path) -> Result<()> {
        name.parent().into_iter().try_for_each(fs::create_dir_all)?;
        self.file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        self.file.as_file().sync_data()?;
        Ok(self.file.persist(name).map(drop)?)
    }
}

impl Write for Incoming {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        self.digest.update(&bytes[..length]);
        self.size += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
