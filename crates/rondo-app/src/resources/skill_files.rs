//! The files of skills. An uploaded one is a folder named by its digest, which never changes once it is there.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use rondo_agents::archive::{self, Limits};
use rondo_core::{
    catalog::skills::{FILE, SkillFrontMatter},
    definition::LARGEST_FILE,
    problem::Problem,
    run::Base,
    units::MIB,
};
use rondo_forge::Mirrors;
use rondo_store::blobs::DRAFT;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::App;

pub(crate) const LIMITS: Limits = Limits { bytes: 30 * MIB, entries: 2000 };

/// A skill's files in a folder of their own.
pub struct SkillFolder {
    pub heading: SkillFrontMatter,
    pub digest: String,
    pub folder: PathBuf,
}

impl SkillFolder {
    /// Unpacks a tar archive into a new folder. `SKILL.md` is at its top, or in the one folder that is.
    pub fn unpack(tar: impl Read, into: &Path) -> Result<Self> {
        archive::unpack(tar, into, LIMITS)?;
        Self::read(top(into)?)
    }

    pub fn write(file: &str, into: &Path) -> Result<Self> {
        archive::make_folder(into)?;
        fs::write(into.join(FILE), file)?;
        fs::set_permissions(into.join(FILE), Permissions::from_mode(0o644))?;
        Self::read(into.to_owned())
    }

    fn read(folder: PathBuf) -> Result<Self> {
        let missing = |_| Problem::new(format!("it has no {FILE}"), "put one at the top of the skill's folder");
        let mut file = Vec::new();
        File::open(folder.join(FILE))
            .and_then(|open| open.take(LARGEST_FILE + 1).read_to_end(&mut file))
            .map_err(missing)?;
        Ok(Self { heading: SkillFrontMatter::parse(&file)?, digest: digest(&folder)?, folder })
    }

    /// Moves the folder below `root` for good, unless the same files are there.
    pub(crate) fn keep(&self, root: &Path) -> Result<()> {
        keep(&self.folder, root, &self.digest)
    }
}

/// Puts a kept folder where workers on other machines find it, if there is a bucket.
pub(crate) async fn publish(app: &App, name: &str) -> Result<()> {
    if !app.blobs.is_remote() {
        return Ok(());
    }
    pack(app, name).await?;
    Ok(app.blobs.publish(&packed(name)).await?)
}

/// Makes a blob of a kept folder, as a tar archive.
pub async fn pack(app: &App, name: &str) -> Result<()> {
    let folder = app.data.skills().join(name);
    let key = packed(name);
    let blobs = app.blobs.clone();
    let pack = move || {
        blobs.put_with(&key, |file| {
            let mut tar = tar::Builder::new(file);
            tar.follow_symlinks(false);
            Ok(tar.append_dir_all("", folder).and_then(|()| tar.finish())?)
        })
    };
    Ok(tokio::task::spawn_blocking(pack).await??)
}

/// Gives the path of a kept folder, and fetches it if it was uploaded to another machine. The folder is missing if the
/// skill is gone.
pub async fn fetch(app: &App, name: &str) -> Result<PathBuf> {
    let root = app.data.skills();
    let folder = root.join(name);
    let name = name.to_owned();
    if !folder.exists()
        && let Some(tar) = app.blobs.local_copy(&packed(&name)).await?
    {
        let file = File::open(&tar.path)?;
        let unpack = move || {
            let draft = tempfile::Builder::new().prefix(DRAFT).tempdir_in(&root)?;
            archive::unpack(file, &draft.path().join("skill"), LIMITS)?;
            keep(&draft.path().join("skill"), &root, &name)
        };
        tokio::task::spawn_blocking(unpack).await??;
    }
    Ok(folder)
}

/// Gives the key of the blob that holds a kept folder.
pub(crate) fn packed(name: &str) -> String {
    format!("packed-skills/{name}")
}

/// Finds the skill in an unpacked archive: at its top, or else in the one folder that has a `SKILL.md`.
pub(crate) fn top(unpacked: &Path) -> io::Result<PathBuf> {
    let folders = fs::read_dir(unpacked)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut holding = folders.map(|entry| entry.path()).filter(|folder| folder.join(FILE).is_file());
    Ok(match (unpacked.join(FILE).is_file(), holding.next(), holding.next()) {
        (false, Some(only), None) => only,
        _ => unpacked.to_owned(),
    })
}

pub(crate) fn keep(folder: &Path, root: &Path, name: &str) -> Result<()> {
    for entry in WalkDir::new(folder).into_iter().filter_entry(|entry| !entry.path_is_symlink()) {
        File::open(entry?.path())?.sync_all()?;
    }
    let kept = root.join(name);
    match fs::rename(folder, &kept) {
        Err(error) if !kept.exists() => Err(error.into()),
        _ => Ok(File::open(root)?.sync_all()?),
    }
}

/// Finds the folder of a skill in a commit. `within` is that folder, or a plugin with the skill somewhere below it.
pub async fn locate(mirrors: &Mirrors, base: &Base, within: &Path, name: Option<&str>) -> Result<PathBuf> {
    let paths = mirrors.paths(base, &[&within.to_string_lossy()]).await?;
    let folders: Vec<&Path> =
        paths.iter().map(Path::new).filter(|path| path.ends_with(FILE)).filter_map(Path::parent).collect();
    let is_named = |folder: &&Path| name.is_none_or(|name| folder.ends_with(name));
    let named: Vec<&Path> = folders.iter().copied().filter(is_named).collect();
    match named[..] {
        [only] => Ok(only.to_owned()),
        _ if folders.contains(&within) => Ok(within.to_owned()),
        [] => bail!(Problem::new(
            format!("it has no {}{FILE}", name.map(|name| format!("{name}/")).unwrap_or_default()),
            "commit one"
        )),
        _ => bail!(Problem::new("it has several skills", "choose one by adding #NAME")),
    }
}

/// The digest covers only names, contents and modes, so that how and when the files were packed makes no difference.
fn digest(folder: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let contents = match entry.file_type() {
            kind if kind.is_dir() => continue,
            kind if kind.is_symlink() => entry.path().read_link()?.into_os_string().into_encoded_bytes(),
            _ => fs::read(entry.path())?,
        };
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).display();
        digest.update(format!("{name}\0{:o} {}\0", entry.metadata()?.permissions().mode(), contents.len()));
        digest.update(contents);
    }
    Ok(hex::encode(digest.finalize()))
}
