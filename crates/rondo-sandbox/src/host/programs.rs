//! Lists the programs in a folder on `PATH`, so that a sandbox can be shown those and nothing that lies beside them.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// The most entries that are looked at. Each program takes a mount of its own, and bubblewrap takes only so many.
const MOST_ENTRIES: usize = 500;

/// Gives the folder's programs, and its links to programs.
pub(super) fn in_folder(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
    entries.map(|entry| entry.path()).filter(|path| is_program(path))
}

/// Tells whether the kernel could start the file. Its mode alone does not tell, because some file systems mark every
/// file as executable.
pub(super) fn is_program(path: &Path) -> bool {
    let is_executable = path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let mut start = [0; 4];
    is_executable
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start.starts_with(b"#!") || &start == b"\x7fELF")
}
