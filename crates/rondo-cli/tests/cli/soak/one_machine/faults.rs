//! A clock that jumps, and a disk that fills.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use crate::support::{Project, packages::succeed, patience};

/// The disk takes memory only for what is written to it.
const DISK_BYTES: u64 = 8 << 30;

/// A file system in memory, whose size can be changed. Only root can mount one.
pub struct Disk(Option<PathBuf>);

pub fn with_movable_clock(project: Project) -> Project {
    let library = succeed(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
    let file = project.path("clock").display().to_string();
    set_clock(&project, 0);
    let project = project.env("LD_PRELOAD", library.trim()).env("FAKETIME_TIMESTAMP_FILE", file);
    project.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("FAKETIME_DISABLE_SHM", "1")
}

/// Sets how far ahead of the real time the clock is. With random values it jumps back as often as forward.
pub fn set_clock(project: &Project, seconds: u32) {
    fs::rename(project.write("clock.new", format!("+{seconds}")), project.path("clock")).unwrap();
}

impl Disk {
    pub fn below(folder: &Path) -> Self {
        if !rustix::process::geteuid().is_root() {
            // This write goes past the test's own capture, so that the note is always seen.
            io::Write::write_all(
                &mut io::stderr(),
                b"note: the campaign has no full disk, as only root can mount one\n",
            )
            .unwrap();
            return Self(None);
        }
        let options = format!("-osize={DISK_BYTES},mode=755");
        succeed(Command::new("mount").args(["-t", "tmpfs", options.as_str(), "soak"]).arg(folder));
        Self(Some(folder.to_owned()))
    }

    /// Shrinks the disk to what it holds, and tells whether there is a disk to do that to.
    pub fn fill(&self) -> bool {
        let Some(folder) = &self.0 else { return false };
        // The new size is refused if more has been written meanwhile.
        let shrink = || resize(folder, DISK_BYTES - rondo_sandbox::free_bytes(folder));
        patience::FLOOD.spin_until("the disk has shrunk", shrink, |mount| mount.status.success());
        true
    }

    pub fn free(&self) {
        if let Some(folder) = &self.0 {
            let mount = resize(folder, DISK_BYTES);
            assert!(mount.status.success(), "{mount:?}");
        }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| drop(Command::new("umount").arg("--lazy").arg(folder).status()));
    }
}

fn resize(folder: &Path, bytes: u64) -> Output {
    Command::new("mount").arg(format!("-oremount,size={bytes}")).arg(folder).output().unwrap()
}
