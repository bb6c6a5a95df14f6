//! Writes an embedded installation to one archive, and restores it.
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
use rondo_core::{
    loops::{LoopCommand, LoopStatus, Unfinished},
    outcome::Reason,
    problem::Problem,
    run::progress::Progress,
};
use rondo_forge::{HISTORY_CACHE, LFS_CACHE, Mirrors};
use rondo_sandbox::process;
use rondo_store as store;
use rondo_store::{Scope, Store, blobs::DRAFT};
use serde::Serialize;
use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

use crate::{
    App, DataFolder, Options,
    loops::{status, unfinished},
    runs,
};

const DATABASE: &str = DataFolder::DATABASE;
/// All else in a data folder is a cache, or the workspace of a live run.
const KEPT: [&str; 9] = [
    "secrets.key",
    "admin.key",
    "prices.toml",
    "retention.json",
    "artifacts",
    "conversations",
    "objects",
    "skills",
    "mirrors",
];

/// What a restore did besides unpacking. The serialised names are public.
#[derive(Serialize)]
pub struct Restored {
    pub interrupted_runs: u64,
    pub paused_loops: u64,
}

/// Gives the archive's size. The archive is readable only by its owner, and never replaces a file.
pub async fn write(data: &Path, archive: &Path) -> Result<u64> {
    let missing = Problem::new(
        format!("there is no SQLite installation in {}", data.display()),
        "name its data folder with --data; back up PostgreSQL and a bucket with their own tools",
    );
    ensure!(data.join(DATABASE).exists() && !DataFolder(data.to_owned()).migration_mark().exists(), missing);
    ensure!(!archive.exists(), Problem::new(format!("{} exists", archive.display()), "give a new name"));
    let data = data.canonicalize()?;
    let archive = std::path::absolute(archive)?;
    let folder = archive.parent().context("the archive needs a name")?;
    let scratch = draft_in(folder).map_err(|error| {
        let remedy = "give a path in a folder that exists, and that you may write to";
        Problem::new(format!("cannot write to {}: {error}", folder.display()), remedy)
    })?;
    // Packing a mirror or compacting a patch meanwhile would take files away from the rows that are copied.
    let mirrors = Mirrors::new(DataFolder(data.clone()).make_folder("mirrors")?);
    let _lock = mirrors.lock_for_maintenance().await?;
    let snapshot = scratch.path().join("snapshot");
    Store::snapshot(&data.join(DATABASE), &snapshot).await?;

    let mut tar = tar::Builder::new(GzEncoder::new(NamedTempFile::new_in(scratch.path())?, Compression::fast()));
    tar.follow_symlinks(false);
    tar.append_path_with_name(snapshot, DATABASE)?;
    for top in KEPT {
        // A mirror's references come before its objects, so that each has all that it points to.
        let entries = WalkDir::new(data.join(top)).sort_by_key(|entry| entry.file_name() == "objects").into_iter();
        for entry in entries.filter_entry(|entry| !is_being_written(top, entry) && !is_a_cache(top, entry)) {
            let added = entry.map_err(io::Error::from).and_then(|entry| {
                tar.append_path_with_name(entry.path(), entry.path().strip_prefix(&data).unwrap_or(entry.path()))
            });
            // The file has expired meanwhile, or there never was one.
            added.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
    }
    let file = tar.into_inner()?.finish()?;
    file.as_file().sync_all()?;
    let bytes = file.persist_noclobber(&archive)?.metadata()?.len();
    File::open(folder)?.sync_all()?;
    Ok(bytes)
}

/// The data folder must be missing or empty, and stays so unless the whole archive is good.
pub async fn restore(archive: &Path, data: &Path, pauses: bool) -> Result<Restored> {
    let file = File::open(archive).map_err(|error| {
        Problem::new(format!("cannot read {}: {error}", archive.display()), "give a file from `rondo backup`")
    })?;
    let mut file = GzDecoder::new(file);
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

    let app = App::open(draft.path(), Options::default()).await?;
    let restored = end_what_was_under_way(&app, pauses).await;
    app.store.close().await;
    let restored = restored?;
    for name in KEPT.into_iter().filter(|name| draft.path().join(name).exists()) {
        fs::rename(draft.path().join(name), data.join(name))?;
    }
    process::rename_synced(&draft.path().join("database"), &data.join("database")).await.map(|()| restored)
}

/// A run that was under way may have delivered since, so it is ended and not begun again.
async fn end_what_was_under_way(app: &App, pauses: bool) -> Result<Restored> {
    let db = &mut app.read();
    let unfinished = [store::runs::under_way(db).await?, store::runs::running_in_foreground(db).await?].concat();
    let ending = Reason::Interrupted.because("it was under way when the backup was made, which holds no workspace");
    for id in &unfinished {
        let run = runs::load(app, *id).await?;
        runs::finish(
            app,
            &run,
            &Progress { ending: Some(ending.clone()), accepted: None, ..run.progress.clone() },
            &[],
        )
        .await?;
    }
    let paused_loops = if pauses { pause_all(app, "it has been restored from a backup").await? } else { 0 };
    Ok(Restored { interrupted_runs: unfinished.len() as u64, paused_loops })
}

/// Pauses the active loops, and cancels what the draining ones have queued. Gives how many loops that were.
async fn pause_all(app: &App, why: &str) -> Result<u64> {
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let active = store::loops::active_or_draining(&mut tx).await?;
    for id in &active {
        let mut loop_ = store::loops::load(&mut tx, *id).await?;
        if loop_.state.status == LoopStatus::Active {
            loop_.apply_command(LoopCommand::Pause, "rondo", Some(why.to_owned()), Unfinished::default(), now)?;
        } else {
            unfinished::cancel(&mut tx, &mut loop_, None, why, now).await?;
        }
        status::update(&mut tx, &mut loop_, now).await?;
    }
    tx.commit().await?;
    Ok(active.len() as u64)
}

fn draft_in(folder: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(DRAFT).permissions(Permissions::from_mode(0o700)).tempdir_in(folder)
}

fn is_a_cache(top: &str, entry: &walkdir::DirEntry) -> bool {
    top == "mirrors" && entry.depth() == 2 && (entry.file_name() == HISTORY_CACHE || entry.file_name() == LFS_CACHE)
}

/// Whether a file is still being written, and so could change its size while it is read.
fn is_being_written(top: &str, entry: &walkdir::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    match top {
        "mirrors" => {
            name.ends_with(".lock") || name == "FETCH_HEAD" || name.starts_with("tmp_") || name.starts_with(".tmp")
        }
        "artifacts" | "conversations" => name.starts_with(".tmp") && name.len() == 10,
        _ => entry.depth() == 1 && name.starts_with(DRAFT),
    }
}
