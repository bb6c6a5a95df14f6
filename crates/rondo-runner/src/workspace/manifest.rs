//! Tells the files of a used space that no sandbox has touched from all others, so that only those others are made again.
//!
//! A manifest has a stamp for each entry of a clean space, with its inode and the time of that inode's last change. The
//! kernel sets that time at every write, link, rename or change of attributes, and only root can set it back.
//!
//! This runs in a sandbox, as a command of the `rondo` program, because a used space is hostile.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs::{self, File, Metadata, Permissions},
    io::{self, BufWriter, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rondo_sandbox::bytes_on_disk;
use walkdir::WalkDir;

use super::space::{MANIFEST, PARTS, RECORD, REMOVED, SIZE};

/// The first argument with which the `rondo` program must call [`main`].
pub const ARGUMENT: &str = "__manifest";
/// Some file systems keep times only to the second.
const LONGEST_TICK: Duration = Duration::from_secs(3);
const OWNER_MAY_WRITE: u32 = 0o200;

/// What a manifest knows of one entry.
#[derive(PartialEq)]
struct Stamp {
    mode: u32,
    /// The inode, the time of its last change and the size. It is empty for an entry that never counts as untouched.
    version: String,
}

/// The stamps of a space's entries, by their paths below the space.
struct Manifest(HashMap<PathBuf, Stamp>);

/// What has become of a space since its manifest was written. Nothing below a folder that the manifest lacks is listed.
struct Comparison {
    /// Each entry that is there now with its mode, a folder before what is in it.
    entries: Vec<(PathBuf, u32)>,
    /// The entries that are new or touched, and all folders around those.
    touched: HashSet<PathBuf>,
}

/// Takes `record SPACE`, `salvage SPACE USED` or `changes SPACE LISTS`.
pub fn main(arguments: &[PathBuf]) -> Result<()> {
    match arguments {
        [task, space] if *task == *"record" => record(space),
        [task, space, used] if *task == *"salvage" => salvage(&Manifest::read(space)?, used, space),
        [task, space, lists] if *task == *"changes" => list_changes(&Manifest::read(space)?, space, lists),
        _ => bail!("this is only for Rondo's own use"),
    }
}

/// Writes the manifest of a clean space and its size, and returns once any further change would get a later time.
fn record(space: &Path) -> Result<()> {
    let draft = space.join(RECORD).join("draft");
    let mut file = BufWriter::new(File::create(&draft)?);
    let mut latest = (0, 0);
    let mut bytes = 0;
    for entry in PARTS.iter().flat_map(|part| WalkDir::new(space.join(part)).min_depth(1)) {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let path = entry.path().strip_prefix(space)?;
        // A submodule's `.git` is never kept, so that cleaning checks out all of the submodule's files again.
        let is_kept = !(path.starts_with("work") && path.iter().any(|name| name == ".git"));
        let Stamp { mode, version } = Stamp::of(&metadata);
        write!(file, "{mode} {} ", if is_kept { &version } else { "" })?;
        write_path(&mut file, path)?;
        latest = latest.max(changed_at(&metadata));
        bytes += bytes_on_disk(&metadata);
    }
    file.flush()?;

    let size = space.join(RECORD).join(SIZE);
    let began = Instant::now();
    while fs::write(&size, bytes.to_string()).and_then(|()| size.metadata()).map(|now| changed_at(&now))? <= latest {
        ensure!(began.elapsed() < LONGEST_TICK, "the clock has been set back");
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(fs::rename(draft, space.join(RECORD).join(MANIFEST))?)
}

/// Moves all that is untouched from a used space into an empty one. A folder in which anything is touched is made anew,
/// so that none of its attributes goes along.
fn salvage(manifest: &Manifest, used: &Path, space: &Path) -> Result<()> {
    let Comparison { entries, touched } = manifest.compare(used)?;
    for (path, mode) in entries.iter().filter(|(path, _)| !touched.contains(path)) {
        let Some(parent) = path.parent().filter(|parent| touched.contains(*parent)) else { continue };
        fs::create_dir_all(space.join(parent))?;
        if fs::rename(used.join(path), space.join(path)).is_err() {
            // A move needs the right to write to the folder that is left, and to a folder that is moved.
            let is_folder = used.join(path).symlink_metadata()?.is_dir();
            for folder in [parent].into_iter().chain(is_folder.then_some(path.as_path())) {
                fs::set_permissions(used.join(folder), Permissions::from_mode(0o700))?;
            }
            fs::rename(used.join(path), space.join(path))?;
            if is_folder {
                fs::set_permissions(space.join(path), Permissions::from_mode(*mode))?;
            }
        }
    }
    Ok(())
}

/// Writes two lists that bring a clean space to what `space` is now: the paths to remove, and those to copy after that.
fn list_changes(manifest: &Manifest, space: &Path, lists: &Path) -> Result<()> {
    let Comparison { entries, touched } = manifest.compare(space)?;
    let mut removed = BufWriter::new(File::create(lists.join(REMOVED))?);
    let mut added = BufWriter::new(File::create(lists.join("added"))?);
    let mut replaced: Option<&Path> = None;
    for (path, mode) in entries.iter().filter(|(path, _)| touched.contains(path)) {
        let is_same_open_folder =
            |stamp: &Stamp| stamp.is_folder() && stamp.mode == *mode && mode & OWNER_MAY_WRITE != 0;
        if replaced.is_none_or(|outer| !path.starts_with(outer))
            && !manifest.0.get(path).is_some_and(is_same_open_folder)
        {
            write_path(&mut removed, path)?;
            write_path(&mut added, path)?;
            replaced = Some(path);
        }
    }
    let present: HashSet<&Path> = entries.iter().map(|(path, _)| path.as_path()).chain(PARTS.map(Path::new)).collect();
    let is_gone =
        |path: &&PathBuf| !present.contains(path.as_path()) && path.parent().is_some_and(|it| present.contains(it));
    manifest.0.keys().filter(is_gone).try_for_each(|path| write_path(&mut removed, path))?;
    Ok(removed.flush().and(added.flush())?)
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let (seconds, nanoseconds) = changed_at(metadata);
        Self {
            mode: metadata.mode(),
            version: format!("{}:{seconds}.{nanoseconds}:{}", metadata.ino(), metadata.len()),
        }
    }

    fn is_folder(&self) -> bool {
        rustix::fs::FileType::from_raw_mode(self.mode).is_dir()
    }
}

impl Manifest {
    fn read(space: &Path) -> Result<Self> {
        let parse = |record: &[u8]| {
            let [mode, version, path] = record.splitn(3, |byte| *byte == b' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let stamp =
                Stamp { mode: str::from_utf8(mode).ok()?.parse().ok()?, version: str::from_utf8(version).ok()?.into() };
            Some((PathBuf::from(OsStr::from_bytes(path)), stamp))
        };
        let bytes = fs::read(space.join(RECORD).join(MANIFEST))?;
        let records = bytes.split(|byte| *byte == 0).filter(|record| !record.is_empty());
        records.map(parse).collect::<Option<_>>().map(Self).context("the manifest is damaged")
    }

    /// Walks a space without following any link. What cannot be read counts as touched.
    fn compare(&self, space: &Path) -> Result<Comparison> {
        let mut found = Comparison { entries: Vec::new(), touched: PARTS.iter().map(PathBuf::from).collect() };
        for part in PARTS {
            let mut walk = WalkDir::new(space.join(part)).min_depth(1).into_iter();
            while let Some(entry) = walk.next() {
                let (entry, stamp) = match entry.and_then(|entry| entry.metadata().map(|it| (entry, Stamp::of(&it)))) {
                    Ok(read) => read,
                    Err(error) => {
                        found.touch(error.path().context("a folder cannot be listed")?.strip_prefix(space)?);
                        continue;
                    }
                };
                let path = entry.path().strip_prefix(space)?;
                let recorded = self.0.get(path);
                if recorded != Some(&stamp) {
                    found.touch(path);
                }
                if entry.file_type().is_dir() && !recorded.is_some_and(Stamp::is_folder) {
                    walk.skip_current_dir();
                }
                found.entries.push((path.to_owned(), stamp.mode));
            }
        }
        Ok(found)
    }
}

impl Comparison {
    fn touch(&mut self, path: &Path) {
        // The walk up ends at the first folder that is touched already, which a part always is.
        for entry in path.ancestors() {
            if !self.touched.insert(entry.to_owned()) {
                break;
            }
        }
    }
}

fn changed_at(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

fn write_path(list: &mut impl Write, path: &Path) -> io::Result<()> {
    list.write_all(path.as_os_str().as_bytes()).and_then(|()| list.write_all(&[0]))
}
