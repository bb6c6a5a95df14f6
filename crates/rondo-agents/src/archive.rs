//! Unpacks an untrusted tar archive.
//!
//! Invariant: every path is made of plain names below the folder and passes through no link, and every link leads to
//! somewhere inside. So nothing outside is written while unpacking, or reached by whoever follows a link later.

use std::{
    cell::Cell,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rondo_core::{
    problem::Problem,
    text,
    units::{MIB, show_size},
};
use tar::{Archive, Entry, EntryType};

const MAX_DEPTH: usize = 64;
/// The size limit of one entry's headers, which the reader holds in memory.
const LARGEST_HEADER: u64 = MIB;

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    pub entries: usize,
}

/// Unpacks an archive into `folder`, which must not exist. If the archive is refused, the folder is removed again.
pub fn unpack(archive: impl Read, folder: &Path, limits: Limits) -> Result<()> {
    make_folder(folder)?;
    let Err(error) = unpack_entries(archive, folder, limits) else { return Ok(()) };
    fs::remove_dir_all(folder)?;
    let message = format!("the archive is refused: {}", text::one_line(&format!("{error:#}"), 400));
    let remedy = format!(
        "pack up to {} files, folders and links of {}, all inside one folder",
        limits.entries,
        show_size(limits.bytes)
    );
    bail!(Problem::new(message, remedy))
}

/// Writes one file that anyone may run.
pub fn write_program(mut bytes: impl Read, path: &Path, limit: u64) -> Result<()> {
    let written = io::copy(&mut bytes.by_ref().take(limit + 1), &mut File::create_new(path)?);
    let problem = |message: String| Problem::new(message, "upload it again, with the right content type");
    if written.map_err(|error| problem(format!("the object cannot be unpacked: {error}")))? > limit {
        bail!(problem(format!("the object expands past {}", show_size(limit))));
    }
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}

/// Makes a folder that anyone may read, whatever the umask, because a sandbox's user must read it.
pub fn make_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn unpack_entries(archive: impl Read, folder: &Path, limits: Limits) -> Result<()> {
    let allowance = Cell::new(LARGEST_HEADER);
    let mut archive = Archive::new(LimitedReader { source: archive, allowance: &allowance });
    let mut bytes_left = limits.bytes;
    let mut entries_left = limits.entries;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        bytes_left = bytes_left.checked_sub(entry.size()).context("it expands too far")?;
        allowance.set(entry.size() + LARGEST_HEADER);
        let linked =
            write_entry(&mut entry, &name, folder, &mut entries_left).with_context(|| name.display().to_string())?;
        bytes_left = bytes_left.checked_sub(linked).context("it expands too far")?;
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(LARGEST_HEADER);
    }
    // A compressed stream's checksum is at its end.
    Ok(io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)?)
}

/// Writes one entry. For a hard link it gives the file's size, which whoever copies or reads the folder meets once
/// more, and otherwise 0.
fn write_entry(entry: &mut Entry<'_, impl Read>, name: &Path, folder: &Path, entries_left: &mut usize) -> Result<u64> {
    let mut count = || {
        *entries_left = entries_left.checked_sub(1).context("there are too many entries")?;
        anyhow::Ok(())
    };
    count()?;
    let kind = entry.header().entry_type();
    let inside = checked_path(name)?;
    if kind == EntryType::XGlobalHeader || (kind.is_dir() && inside.as_os_str().is_empty()) {
        return Ok(0);
    }
    let path = ensure_parents(folder, &inside, count)?;
    match path.symlink_metadata() {
        Ok(existing) if existing.is_dir() && kind.is_dir() => return Ok(0),
        Ok(_) => fs::remove_file(&path).context("it is there twice")?,
        Err(_) => {}
    }
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    match kind {
        EntryType::Directory => make_folder(&path)?,
        EntryType::Regular | EntryType::Continuous => {
            let mut file = File::create_new(&path)?;
            ensure!(io::copy(entry, &mut file)? == entry.size(), "it is cut short");
            file.set_permissions(Permissions::from_mode(if entry.header().mode()? & 0o111 == 0 {
                0o644
            } else {
                0o755
            }))?;
        }
        EntryType::Symlink => {
            // After a name, `..` could climb out of wherever another link leads.
            let mut parts = target.components().filter(|part| *part != Component::CurDir).peekable();
            let climbs = std::iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
            let is_inside = climbs < inside.iter().count() && parts.all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_inside, "it links outside the folder");
            symlink(target, path)?;
        }
        EntryType::Link => {
            let original = ensure_parents(folder, &checked_path(&target)?, || bail!("it links to nothing"))?;
            ensure!(original.symlink_metadata()?.is_file(), "it links to what is not a file");
            fs::hard_link(original, &path)?;
            return Ok(path.metadata()?.len());
        }
        _ => bail!("it is not a file, a folder or a link"),
    }
    Ok(0)
}

/// Gives a path without its `.` parts, and refuses one that could lead outside or lies too deep.
fn checked_path(path: &Path) -> Result<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    ensure!(parts.clone().all(|part| matches!(part, Component::Normal(_))), "it leads outside the folder");
    ensure!(parts.clone().count() <= MAX_DEPTH, "it lies too deep");
    Ok(parts.collect())
}

/// Makes sure that all parents of a path are real folders, and gives the full path. `on_missing` is called before a
/// folder is made, and may refuse.
fn ensure_parents(folder: &Path, inside: &Path, mut on_missing: impl FnMut() -> Result<()>) -> Result<PathBuf> {
    let mut path = folder.to_owned();
    for part in inside.parent().context("it has no name")? {
        path.push(part);
        match path.symlink_metadata() {
            Ok(existing) => ensure!(existing.is_dir(), "it passes through a link or a file"),
            Err(_) => on_missing().and_then(|()| Ok(make_folder(&path)?))?,
        }
    }
    Ok(folder.join(inside))
}

/// A reader that fails once it has read more than its allowance, which its owner renews for each entry.
struct LimitedReader<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header or the padding is too large"))?);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use tar::{Builder, Header};

    use super::*;

    /// Unpacks entries that are each a kind, a name, and a link's target or a file's text. The names are written
    /// unchecked.
    fn unpacked(entries: &[(EntryType, &str, &str)]) -> Result<Vec<String>, String> {
        let mut archive = Builder::new(Vec::new());
        for (kind, name, text) in entries {
            let mut header = Header::new_gnu();
            let is_link = kind.is_symlink() || kind.is_hard_link();
            let (target, contents) = if is_link { (*text, "") } else { ("", *text) };
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o4700);
            header.set_size(contents.len() as u64);
            header.set_cksum();
            archive.append(&header, contents.as_bytes()).unwrap();
        }
        let root = tempfile::tempdir().unwrap();
        let outcome =
            unpack(&archive.into_inner().unwrap()[..], &root.path().join("in"), Limits { bytes: 20, entries: 8 });
        let paths = walkdir::WalkDir::new(root.path()).min_depth(1).sort_by_file_name().into_iter();
        let left: Vec<_> =
            paths.map(|entry| entry.unwrap().path().strip_prefix(root.path()).unwrap().display().to_string()).collect();
        assert!(outcome.is_ok() || left.is_empty(), "{left:?}");
        outcome.map(|()| left).map_err(|error| error.to_string())
    }

    #[test]
    fn what_stays_inside_is_unpacked() {
        use EntryType::*;
        let entries = [
            (Directory, "./", ""),
            (Regular, "./lib/a", "one"),
            (Regular, "lib/a", "two"),
            (Symlink, "bin/a", "../lib/a"),
            (Link, "b", "lib/a"),
        ];
        assert_eq!(unpacked(&entries).unwrap(), ["in", "in/b", "in/bin", "in/bin/a", "in/lib", "in/lib/a"]);
    }

    #[test]
    fn what_escapes_or_swells_is_refused_and_leaves_nothing() {
        use EntryType::*;
        let huge_name = "x".repeat(2 << 20);
        let cases: [(&[_], _); 12] = [
            (&[(Regular, "ok", ""), (Regular, "../out", "")], "leads outside"),
            (&[(Regular, "/out", "")], "leads outside"),
            (&[(Symlink, "a", "/etc")], "links outside"),
            (&[(Symlink, "a/b", "../..")], "links outside"),
            (&[(Symlink, "here", "."), (Symlink, "up", "here/..")], "links outside"),
            (&[(Symlink, "here", "."), (Symlink, "here/up", "..")], "passes through a link"),
            (&[(Symlink, "a/b", ".."), (Link, "c", "a/b")], "not a file"),
            (&[(Regular, "a", "eleven byte"), (Link, "b", "a")], "expands too far"),
            (&[(Fifo, "pipe", "")], "not a file"),
            (&[(Regular, "a", "eleven byte"), (Regular, "b", "eleven byte")], "expands too far"),
            (&[(Regular, "1/2/3/4/5/6/7/8/9", "")], "too many entries"),
            (&[(GNULongName, "././@LongLink", &huge_name), (Regular, "a", "")], "too large"),
        ];
        for (entries, cause) in cases {
            let refusal = unpacked(entries).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
