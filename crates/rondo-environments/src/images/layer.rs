//! Lays an image's layers over each other in one folder.
//!
//! Invariant: every path is followed as if that folder were the root, so nothing outside it is written or linked to.
//! Devices are left out, and so are owners and every permission but that to execute.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, BufReader, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::read::MultiGzDecoder;
use rondo_core::{text, units::show_size};
use rondo_sandbox::resolve_within;
use ruzstd::decoding::StreamingDecoder;
use tar::{Archive, Entry, EntryType};

/// The start of a name that deletes a file of the lower layers.
const WHITEOUT: &[u8] = b".wh.";
/// What follows that in a name that empties its folder.
const OPAQUE: &[u8] = b".wh..opq";

pub(super) struct Unpacker {
    root: PathBuf,
    most_bytes: u64,
    most_files: usize,
    bytes: u64,
    files: usize,
    /// All that the current layer has written, with the folders above it. A whiteout spares these.
    written: HashSet<PathBuf>,
}

impl Unpacker {
    pub(super) fn new(root: PathBuf, most_bytes: u64, most_files: usize) -> io::Result<Self> {
        fs::create_dir(&root)?;
        Ok(Self { root, most_bytes, most_files, bytes: 0, files: 0, written: HashSet::new() })
    }

    pub(super) fn add(&mut self, layer: impl Read, media_type: &str) -> Result<()> {
        let layer = BufReader::new(layer);
        let archive: Box<dyn Read> = match media_type {
            _ if media_type.ends_with("gzip") => Box::new(MultiGzDecoder::new(layer)),
            _ if media_type.ends_with("zstd") => {
                Box::new(StreamingDecoder::new(layer).map_err(|error| anyhow!("{error}"))?)
            }
            _ => Box::new(layer),
        };
        self.written.clear();
        for entry in Archive::new(archive).entries()? {
            let mut entry = entry?;
            let name = entry.path()?.into_owned();
            self.files += 1;
            self.bytes = self.bytes.saturating_add(entry.size());
            ensure!(self.files <= self.most_files, "the image has over {} files", self.most_files);
            ensure!(self.bytes <= self.most_bytes, "the image expands past {}", show_size(self.most_bytes));
            self.write(&mut entry, &name).with_context(|| text::one_line(&name.to_string_lossy(), 200))?;
        }
        Ok(())
    }

    fn write(&mut self, entry: &mut Entry<'_, impl Read>, name: &Path) -> Result<()> {
        let Some((folder, file)) = self.place(name)? else { return Ok(()) };
        match file.as_bytes().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => return self.remove_lower_within(&folder),
            Some(b"" | b"." | b"..") => return Err(anyhow!("it deletes a folder above itself")),
            Some(deleted) => return self.remove_lower(&folder.join(OsStr::from_bytes(deleted))),
            None => fs::create_dir_all(&folder)?,
        }
        let path = folder.join(file);
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return Ok(());
        }
        let is_folder_already = kind.is_dir() && path.symlink_metadata().is_ok_and(|old| old.is_dir());
        if !is_folder_already {
            remove(&path)?;
        }
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match kind {
            EntryType::Directory => fs::create_dir_all(&path)?,
            EntryType::Symlink => symlink(target, &path)?,
            EntryType::Link => {
                let (folder, file) = self.place(&target)?.context("it links to nothing")?;
                fs::hard_link(folder.join(file), &path)?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = File::create_new(&path)?;
                ensure!(io::copy(entry, &mut file)? == entry.size(), "it is cut short");
                let is_program = entry.header().mode()? & 0o111 != 0;
                file.set_permissions(Permissions::from_mode(if is_program { 0o755 } else { 0o644 }))?;
                // Python trusts a compiled module only while its source has the same time.
                let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime().unwrap_or(0)));
                file.set_modified(time.unwrap_or(SystemTime::UNIX_EPOCH))?;
            }
            _ => {}
        }
        for written in path.ancestors() {
            if !self.written.insert(written.to_owned()) {
                break;
            }
        }
        Ok(())
    }

    /// Gives the real folder in which a name of the archive lies, and its last part. The root itself has none.
    fn place<'a>(&self, name: &'a Path) -> Result<Option<(PathBuf, &'a OsStr)>> {
        ensure!(!name.components().any(|part| part == Component::ParentDir), "it leads outside the image");
        let Some((folder, file)) = name.parent().zip(name.file_name()) else { return Ok(None) };
        Ok(Some((resolve_within(&self.root, folder)?, file)))
    }

    fn remove_lower(&self, path: &Path) -> Result<()> {
        if self.written.contains(path) { self.remove_lower_within(path) } else { Ok(remove(path)?) }
    }

    fn remove_lower_within(&self, folder: &Path) -> Result<()> {
        if folder.symlink_metadata().is_ok_and(|folder| folder.is_dir()) {
            fs::read_dir(folder)?.try_for_each(|child| self.remove_lower(&child?.path()))?;
        }
        Ok(())
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use EntryType::*;
    use tar::{Builder, Header};

    use super::*;

    /// Unpacks layers of entries that are each a kind, a name, and a link's target or a file's text. Gives all that is
    /// then in the folder above the root.
    fn unpacked(layers: &[&[(EntryType, &str, &str)]]) -> Result<String, String> {
        let outer = tempfile::tempdir().unwrap();
        let mut unpacker = Unpacker::new(outer.path().join("root"), 20, 12).unwrap();
        for entries in layers {
            let mut archive = Builder::new(Vec::new());
            for (kind, name, text) in *entries {
                let mut header = Header::new_gnu();
                let (target, contents) = if *kind == Regular { ("", *text) } else { (*text, "") };
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
                header.set_entry_type(*kind);
                header.set_mode(0o4000);
                header.set_size(contents.len() as u64);
                header.set_cksum();
                archive.append(&header, contents.as_bytes()).unwrap();
            }
            unpacker.add(&archive.into_inner().unwrap()[..], "tar").map_err(|error| format!("{error:#}"))?;
        }
        let all = walkdir::WalkDir::new(outer.path()).min_depth(1).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = all.filter(|entry| !entry.file_type().is_dir()).inspect(|entry| {
            assert!(entry.path_is_symlink() || entry.metadata().unwrap().permissions().mode() & 0o7777 == 0o644);
        });
        Ok(files
            .map(|entry| entry.path().strip_prefix(outer.path()).unwrap().display().to_string())
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn a_whiteout_deletes_only_what_lower_layers_made() {
        let lower = [(Regular, "a/old", ""), (Regular, "gone/x", ""), (Regular, "kept", ""), (Regular, "now/x", "")];
        let upper = [
            (Regular, "a/new", ""),
            (Regular, "a/.wh..wh..opq", ""),
            (Regular, "./.wh.gone", ""),
            (Regular, "now", ""),
            (Char, "dev/disk", ""),
        ];
        assert_eq!(unpacked(&[&lower, &upper]).unwrap(), "root/a/new root/kept root/now");
    }

    #[test]
    fn a_link_leads_nowhere_outside_the_root() {
        let links = [(Symlink, "up", "../.."), (Symlink, "top", "/"), (Symlink, "file", "../outside")];
        let through = [(Regular, "up/a", ""), (Regular, "/top/b", ""), (Link, "c", "up/a"), (Regular, "file", "")];
        assert_eq!(unpacked(&[&links, &through]).unwrap(), "root/a root/b root/c root/file root/top root/up");
    }

    #[test]
    fn what_escapes_or_swells_is_refused() {
        let cases: [(&[_], _); 5] = [
            (&[(Regular, "../out", "")], "leads outside"),
            (&[(Link, "a", "../../etc/passwd")], "leads outside"),
            (&[(Regular, ".wh...", "")], "above itself"),
            (&[(Regular, "a", "eleven byte"), (Regular, "b", "eleven byte")], "expands past"),
            (&[(Regular, "a", ""); 13], "over 12 files"),
        ];
        for (entries, cause) in cases {
            let refusal = unpacked(&[entries]).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
