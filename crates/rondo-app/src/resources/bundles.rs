//! Skills that are uploaded for one loop, as zip archives. Each is a folder for as long as a loop or a run names it.

use std::{
    collections::HashSet,
    fs,
    io::{Cursor, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use rondo_agents::archive;
use rondo_core::{
    definition::SkillRef,
    ids::ProjectId,
    problem::Problem,
    units::{KIB, MIB},
};
use rondo_store as store;
use rondo_store::blobs::DRAFT;
use sha2::{Digest, Sha256};
use uuid::Uuid;
use zip::ZipArchive;

use super::skill_files::{self, LIMITS, packed};
use crate::App;

/// The named lock that is held from when a bundle is kept until a loop names it.
pub(crate) const LOCK: &str = "bundles";
const MOST_ENTRIES: usize = 1000;
const LARGEST_DIRECTORY: u64 = 300 * KIB;
const LARGEST_TOGETHER: u64 = 60 * MIB;
const DIRECTORY_ENTRY: &[u8] = b"PK\x01\x02";
const ZIP64_TRAILER: &[u8] = b"PK\x06\x06";

/// With an empty digest, it gives how the names of all of a project's bundles begin.
pub fn folder_name(project: ProjectId, digest: &str) -> String {
    format!("bundle-{project}-{digest}")
}

/// Keeps all of the archives below `root`, or none, and gives their folders' names. What is wrong with one is a [`Problem`].
pub(crate) fn keep_all(zips: &[Vec<u8>], project: ProjectId, draft: &Path, root: &Path) -> Result<Vec<String>> {
    let mut room = LARGEST_TOGETHER;
    let folder = |index: usize| draft.join(index.to_string());
    for (index, zip) in zips.iter().enumerate() {
        let tar = as_tar(zip, &mut room).map_err(|error| {
            let remedy = "give zip archives of up to 1000 entries, which unpack to 30 MiB each and 60 MiB together";
            Problem::new(format!("bundle {} is refused: {error:#}", index + 1), remedy)
        })?;
        archive::unpack(&tar[..], &folder(index), LIMITS)?;
    }
    let names: Vec<String> = zips.iter().map(|zip| folder_name(project, &hex::encode(Sha256::digest(zip)))).collect();
    for (index, name) in names.iter().enumerate() {
        skill_files::keep(&skill_files::top(&folder(index))?, root, name)?;
    }
    Ok(names)
}

/// Turns a zip archive into a tar archive, so that there is one place where a stranger's paths are judged.
fn as_tar(bytes: &[u8], room: &mut u64) -> Result<Vec<u8>> {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).context("it is not a zip archive")?;
    let directory = bytes.get(zip.central_directory_start() as usize..).unwrap_or_default();
    let count = |signature| directory.windows(4).filter(|window| *window == signature).count();
    ensure!(directory.len() as u64 <= LARGEST_DIRECTORY, "its directory is over 300 KiB");
    // The trailer's own count may be too low.
    ensure!(count(DIRECTORY_ENTRY) <= MOST_ENTRIES, "it has too many entries");
    ensure!(count(ZIP64_TRAILER) == 0, "it is in the zip64 format");

    let mut tar = tar::Builder::new(Vec::new());
    let mut own_room = LIMITS.bytes;
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        let path = entry.enclosed_name().context("an entry leads outside it")?;
        let size = entry.size();
        (*room, own_room) = room.checked_sub(size).zip(own_room.checked_sub(size)).context("it expands too far")?;
        if entry.is_file() {
            let mut header = tar::Header::new_gnu();
            let mut contents = Vec::new();
            header.set_mode(entry.unix_mode().unwrap_or(0o644));
            header.set_size(size);
            ensure!(entry.take(size + 1).read_to_end(&mut contents)? as u64 == size, "an entry misstates its size");
            tar.append_data(&mut header, path, &contents[..])?;
        }
    }
    Ok(tar.into_inner()?)
}

/// Removes the bundles of a project that no loop and no unfinished run names.
pub(crate) async fn remove_unused(app: &App, project: ProjectId) -> crate::Result<()> {
    let _lock = app.named_lock(LOCK).await?;
    let definitions = store::loops::definitions_with_bundles(&mut app.read(), project).await?;
    let folder = |skill: &SkillRef| match skill {
        SkillRef::Bundle { digest, .. } => Some(folder_name(project, digest)),
        SkillRef::Repository { .. } | SkillRef::Named { .. } | SkillRef::Published { .. } => None,
    };
    let named: HashSet<String> = definitions.iter().flat_map(|it| &it.equipment.skills).filter_map(folder).collect();
    let is_unused = |name: &str| name.starts_with(&folder_name(project, "")) && !named.contains(name);
    for key in app.blobs.list(&packed("")).await? {
        if key.strip_prefix(&packed("")).is_some_and(is_unused) {
            app.blobs.remove(&key).await?;
        }
    }
    for entry in fs::read_dir(app.data.skills())?.flatten() {
        if is_unused(&entry.file_name().to_string_lossy()) {
            // A folder that is half removed must not keep its name.
            let draft = app.data.skills().join(format!("{DRAFT}{}", Uuid::new_v4()));
            fs::rename(entry.path(), &draft)?;
            rondo_sandbox::remove_tree(&draft).await?;
        }
    }
    Ok(())
}
