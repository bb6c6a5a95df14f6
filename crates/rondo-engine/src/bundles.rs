//! Skills that are uploaded for one loop, as zip archives. Each is a folder for as long as a loop or a run names it.

use std::{
    io::{Cursor, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use rondo_agents::archive;
use rondo_core::{
    ids::ProjectId,
    problem::Problem,
    units::{KIB, MIB},
};
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use crate::skills::{self, LIMITS};

const MOST_ENTRIES: usize = 1000;
const LARGEST_DIRECTORY: u64 = 300 * KIB;
const LARGEST_TOGETHER: u64 = 60 * MIB;
const DIRECTORY_ENTRY: &[u8] = b"PK\x01\x02";
const ZIP64_TRAILER: &[u8] = b"PK\x06\x06";

/// With an empty digest, how the names of all of a project's begin.
pub(crate) fn folder_name(project: ProjectId, digest: &str) -> String {
    format!("bundle-{}-{digest}", project.0)
}

/// Keeps all of them below `root`, or none, and gives their folders' names. What is wrong with one is a [`Problem`].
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
        skills::keep(&skills::top(&folder(index))?, root, name)?;
    }
    Ok(names)
}

/// So that there is one place where a stranger's paths are judged.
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
