//! An embedded installation as one archive, and back.
//!
//! The database is copied first, at one moment. Files are written before the rows that name them, so the files that
//! are copied afterwards cover it.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use rondo_core::{problem::Problem, progress::Progress, run::Reason};
use rondo_sandbox::process;
use rondo_store::{DRAFT, Store};
use serde::Serialize;
use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

use crate::{Clock, Storage, migration::MARK, storage::DATABASE};

/// All else in a data folder is a cache, or the workspace of a live run.
const KEPT: [&str; 7] = ["secrets.key", "admin.key", "prices.toml", "artifacts", "objects", "skills", "mirrors"];

/// The serialised names are public.
#[derive(Serialize)]
pub struct Restored {
    pub interrupted_runs: u64,
    pub paused_loops: u64,
}

/// Gives the archive's size. It is readable only by its owner, and never replaces a file.
pub async fn write(data: &Path, archive: &Path) -> Result<u64> {
    let missing = Problem::new(
        format!("there is no SQLite installation in {}", data.display()),
        "name its data folder with --data; back up PostgreSQL and a bucket with their own tools",
    );
    ensure!(data.join(DATABASE).exists() && !data.join(MARK).exists(), missing);
    ensure!(!archive.exists(), Problem::new(format!("{} exists", archive.display()), "give a new name"));
    let data = data.canonicalize()?;
    let archive = std::path::absolute(archive)?;
    let folder = archive.parent().context("the archive needs a name")?;
    let scratch = draft_in(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    let snapshot = scratch.path().join("snapshot");
    Store::snapshot(&data.join(DATABASE), &snapshot).await?;

    let mut tar = tar::Builder::new(GzEncoder::new(NamedTempFile::new_in(scratch.path())?, Compression::fast()));
    tar.follow_symlinks(false);
    tar.append_path_with_name(snapshot, DATABASE)?;
    for top in KEPT {
        // A mirror's references come before its objects, so that each has all that it points to.
        let entries = WalkDir::new(data.join(top)).sort_by_key(|entry| entry.file_name() == "objects").into_iter();
        for entry in entries.filter_entry(|entry| !is_passing(top, entry)) {
            let added = entry.map_err(io::Error::from).and_then(|entry| {
                tar.append_path_with_name(entry.path(), entry.path().strip_prefix(&data).unwrap_or(entry.path()))
            });
            // It has expired meanwhile, or there never was one.
            added.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
    }
    let file = tar.into_inner()?.finish()?;
    file.as_file().sync_all()?;
    let bytes = file.persist_noclobber(&archive)?.metadata()?.len();
    File::open(folder)?.sync_all()?;
    Ok(bytes)
}

/// Into a folder that is missing or empty, and stays so unless the whole archive is good.
pub async fn restore(archive: &Path, data: &Path, pauses: bool) -> Result<Restored> {
    let mut file = GzDecoder::new(File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?);
    DirBuilder::new().recursive(true).mode(0o700).create(data)?;
    let is_empty = fs::read_dir(data)?.flatten().all(|entry| entry.file_name() == "lost+found");
    ensure!(is_empty, Problem::new(format!("{} is not empty", data.display()), "move it away, or give another --data"));
    let draft = draft_in(&data.canonicalize()?)?;
    for folder in ["database"].into_iter().chain(KEPT.into_iter().filter(|name| !name.contains('.'))) {
        DirBuilder::new().mode(0o700).create(draft.path().join(folder))?;
    }
    // The checksum is at the very end.
    let unpacked =
        tar::Archive::new(&mut file).unpack(draft.path()).and_then(|()| io::copy(&mut file, &mut io::sink()));
    let unfit = |cause: String| {
        Problem::new(
            format!("{} cannot be restored: {cause}", archive.display()),
            "give a whole file from `rondo backup`, and check the free disk",
        )
    };
    unpacked.map_err(|error| unfit(format!("{:#}", anyhow::Error::from(error))))?;
    ensure!(
        [DATABASE, KEPT[0]].iter().all(|name| draft.path().join(name).is_file()),
        unfit("it holds no installation".into())
    );

    let (store, _) = Storage::Embedded.open(draft.path()).await?;
    let restored = settle(&store, pauses).await;
    store.close().await;
    let restored = restored?;
    for name in KEPT.into_iter().filter(|name| draft.path().join(name).exists()) {
        fs::rename(draft.path().join(name), data.join(name))?;
    }
    process::rename_synced(&draft.path().join("database"), &data.join("database")).await.map(|()| restored)
}

/// A run that was under way may have delivered since, so it is ended and not begun again.
async fn settle(store: &Store, pauses: bool) -> Result<Restored> {
    let now = Clock::system().now();
    let unfinished = [store.runs_under_way().await?, store.unfinished_runs().await?].concat();
    let ending =
        Some(Reason::Interrupted.because("it was under way when the backup was made, which holds no workspace"));
    for run in &unfinished {
        let progress = Progress { ending: ending.clone(), accepted: None, ..store.stored_run(*run).await?.progress };
        store.finish(*run, &progress, &[], now).await?;
    }
    let paused_loops = if pauses { store.pause_all("it has been restored from a backup", now).await? } else { 0 };
    Ok(Restored { interrupted_runs: unfinished.len() as u64, paused_loops })
}

fn draft_in(folder: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(DRAFT).permissions(Permissions::from_mode(0o700)).tempdir_in(folder)
}

/// What is still being written, and so could change its size while it is read.
fn is_passing(top: &str, entry: &walkdir::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    match top {
        "mirrors" => {
            name.ends_with(".lock") || name == "FETCH_HEAD" || name.starts_with("tmp_") || name.starts_with(".tmp")
        }
        "artifacts" => name.starts_with(".tmp") && name.len() == 10,
        _ => entry.depth() == 1 && name.starts_with(DRAFT),
    }
}
