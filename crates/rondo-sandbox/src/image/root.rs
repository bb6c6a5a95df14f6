//! Lays an image's folders around the entries that Rondo adds.
//!
//! A folder that holds none of Rondo's entries is mounted whole. Any other is made anew, with a link or a mount for each
//! thing in it. So every mount point lies in a folder that the image does not control.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use rondo_core::problem::Problem;

use super::paths::resolve_within;
use crate::spec::{Entry, Mount};

/// The path at which a sandbox sees the whole image, so that links can lead into it.
const WHOLE: &str = "/rondo/image";
/// The host's loader would obey `/etc/ld.so.preload` while init still has its privileges.
const LEFT_OUT: [&str; 5] = ["/proc", "/dev", "/sys", "/rondo", "/etc/ld.so.preload"];
/// Bubblewrap takes only so many arguments.
const MOST_ENTRIES: usize = 2000;

/// Gives the entries that show the image, where `own` leaves room for it.
pub(crate) fn entries_around(image: &Path, own: &[Entry]) -> Result<Vec<Entry>> {
    let mut entries = vec![Entry::Mount(Mount { source: image.to_owned(), target: WHOLE.into(), writable: false })];
    let mut folders = vec![PathBuf::from("/")];
    while let Some(folder) = folders.pop() {
        // Links that go round in a circle lead to nothing that could be shown.
        let Ok(source) = resolve_within(image, &folder) else { continue };
        let in_whole = Path::new(WHOLE).join(source.strip_prefix(image)?);
        for child in fs::read_dir(&source).into_iter().flatten() {
            let child = child?;
            let path = folder.join(child.file_name());
            let kind = child.file_type()?;
            if LEFT_OUT.map(Path::new).contains(&&*path) || own.iter().any(|entry| entry.path() == path) {
                continue;
            } else if own.iter().any(|entry| entry.path().starts_with(&path)) {
                folders.push(path);
            } else if kind.is_symlink() && source == image.join(folder.strip_prefix("/")?) {
                entries.push(Entry::Symlink { target: child.path().read_link()?, path });
            } else if kind.is_dir() && !path.starts_with("/etc") {
                entries.push(Entry::Mount(Mount { source: child.path(), target: path, writable: false }));
            } else {
                // A link is made far sooner than a mount.
                entries.push(Entry::Symlink { target: in_whole.join(child.file_name()), path });
            }
            let crowded = || format!("the image has over {MOST_ENTRIES} entries in and around {}", folder.display());
            ensure!(entries.len() <= MOST_ENTRIES, Problem::new(crowded(), "move them into a folder of their own"));
        }
    }
    Ok(entries)
}
