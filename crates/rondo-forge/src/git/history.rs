//! This module writes the history that one run may see: what its own commits reach, and nothing else of the mirror.
//!
//! Packing all of that for each run would take as long as a clone. So a mirror keeps a few packs that each hold exactly
//! the history of one commit. A run gets a hard link to one that is part of its own history, and a small pack of the
//! rest. The links also keep the run's history whole while the mirror is repacked or removed.

use std::{
    cmp::Reverse,
    fs::{self, File, Permissions},
    io::{Seek, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rondo_core::{run::Base, units::MIB};
use rondo_sandbox::{lock, process, remove_tree};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::{
    command::{command, git},
    mirror::Mirrors,
};

/// The folder of a mirror that holds the cached packs, each in a folder named `COMMIT.DEPTH`.
pub const CACHE: &str = "history";
/// A few are kept, for a repository whose loops work on branches that have long gone their own ways.
const MOST_CACHED: usize = 3;
/// A cached pack is made anew once a run needs this much beside it, and more than a quarter of its size.
const SMALL_PACK: u64 = 4 * MIB;
/// The file whose time says when a cached pack was last used.
const USED: &str = "used";

/// A pack that holds exactly the history of one commit.
struct CachedPack {
    commit: String,
    folder: PathBuf,
}

impl Mirrors {
    /// Makes `into` a bare repository with the history and the tags of the base's commit and of its target.
    pub async fn export_history(&self, base: &Base, into: &Path) -> Result<()> {
        let mirror = self.path(base);
        let has_target = !self.lacks_target(base).await;
        let target = base.target.as_ref().filter(|_| has_target).map(|target| target.commit.as_str());
        let tips: Vec<&str> = [base.commit.as_str()].into_iter().chain(target).collect();
        // Of the run's commits, this is the one that later runs are most likely to build on too.
        let trunk = target.or(base.origin.as_deref()).unwrap_or(&base.commit);
        let draft = into.with_extension("draft");
        let packs = draft.join("objects/pack");
        remove_tree(&draft).await?;
        fs::create_dir_all(&packs)?;

        fs::create_dir_all(mirror.join(CACHE))?;
        let cache_lock = lock::acquire(&mirror.join(CACHE).with_extension("lock")).await?;
        let shallow = fs::read(mirror.join("shallow")).unwrap_or_default();
        let cached = self.cached_pack(base, &tips, trunk, &shallow).await?;
        let cached_bytes = link_packs(&cached.folder, &packs)?;
        drop(cache_lock);

        let tags = tags_within(&mirror, &tips).await?;
        let tagged = tags.lines().filter_map(|line| line.split(' ').next());
        let wanted: Vec<&str> = tips.iter().copied().chain(tagged).filter(|id| *id != cached.commit).collect();
        if !wanted.is_empty() {
            let rest = tempfile::tempdir_in(&mirror)?;
            pack(&mirror, &format!("{}\n^{}\n", wanted.join("\n"), cached.commit), rest.path()).await?;
            if link_packs(rest.path(), &packs)? > SMALL_PACK.max(cached_bytes / 4) && cached.commit != trunk {
                let _lock = lock::acquire(&mirror.join(CACHE).with_extension("lock")).await?;
                discard(&cached.folder).await?;
            }
        }
        write_settings(&draft, Self::object_format(base), &tags, &shallow)?;
        remove_tree(into).await?;
        Ok(fs::rename(draft, into)?)
    }

    /// Finds a cached pack that lies within the history of `tips`, or else makes that of `trunk`.
    async fn cached_pack(&self, base: &Base, tips: &[&str], trunk: &str, shallow: &[u8]) -> Result<CachedPack> {
        let cache = self.path(base).join(CACHE);
        // A commit's history changes when a shallow mirror is deepened.
        let depth = hex::encode(&Sha256::digest(shallow)[..4]);
        let mut folders: Vec<PathBuf> = fs::read_dir(&cache)?.flatten().map(|entry| entry.path()).collect();
        folders.sort_by_key(|folder| Reverse(folder.join(USED).metadata().and_then(|used| used.modified()).ok()));
        for folder in folders.iter().filter(|folder| folder.extension() == Some(depth.as_ref())) {
            let commit = folder.file_stem().unwrap_or_default().display().to_string();
            for tip in tips {
                if *tip == commit || self.contains(base, tip, &commit).await {
                    File::create(folder.join(USED))?;
                    return Ok(CachedPack { commit, folder: folder.clone() });
                }
            }
        }
        for unused in folders.iter().skip(MOST_CACHED - 1) {
            discard(unused).await?;
        }
        let draft = tempfile::tempdir_in(self.path(base))?;
        pack(&self.path(base), &format!("{trunk}\n"), draft.path()).await?;
        File::create(draft.path().join(USED))?;
        let folder = cache.join(format!("{trunk}.{depth}"));
        fs::rename(draft.path(), &folder)?;
        Ok(CachedPack { commit: trunk.to_owned(), folder })
    }
}

/// Removes a cached pack. It is renamed first, so that a crash leaves nothing that looks complete.
async fn discard(folder: &Path) -> Result<()> {
    let old = folder.with_extension("old");
    remove_tree(&old).await?;
    // Another run may have discarded it already.
    let _ = fs::rename(folder, &old);
    remove_tree(&old).await
}

/// Gives a line `OBJECT REFERENCE` for each tag of a commit that one of the tips reaches.
async fn tags_within(mirror: &Path, tips: &[&str]) -> Result<String> {
    // Nothing here packs references, so an empty folder spares a process.
    if fs::read_dir(mirror.join("refs/tags")).is_ok_and(|mut tags| tags.next().is_none()) {
        return Ok(String::new());
    }
    let mut arguments = vec!["--git-dir=.", "for-each-ref", "--format=%(objectname) %(refname)"];
    arguments.extend(tips.iter().flat_map(|tip| ["--merged", tip]).chain(["refs/tags"]));
    git(mirror, &arguments).await
}

/// Writes into a folder a pack of what the revisions reach, unless that is nothing.
async fn pack(mirror: &Path, revisions: &str, folder: &Path) -> Result<()> {
    let mut input = tempfile::tempfile_in(mirror)?;
    input.write_all(revisions.as_bytes())?;
    input.rewind()?;
    let prefix = folder.join("pack").display().to_string();
    let arguments = ["--git-dir=.", "pack-objects", "-q", "--revs", "--non-empty", "--delta-base-offset", &prefix];
    process::output(command(mirror, &[], &arguments).stdin(input)).await.context("cannot pack the history").map(drop)
}

/// Puts the packs of one folder into another, and gives their size.
fn link_packs(from: &Path, into: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(from)?.flatten().filter(|entry| entry.file_name() != USED) {
        let link = into.join(entry.file_name());
        // The two folders may lie on different file systems.
        fs::hard_link(entry.path(), &link).or_else(|_| fs::copy(entry.path(), &link).map(drop))?;
        bytes += entry.metadata()?.len();
    }
    Ok(bytes)
}

/// Writes the files that make a folder of packs a repository, and lets a sandbox's user read all of it.
fn write_settings(folder: &Path, format: &str, tags: &str, shallow: &[u8]) -> Result<()> {
    let config = format!("[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {format}\n");
    let packed_refs: String = tags.lines().map(|line| format!("{line}\n")).collect();
    fs::create_dir(folder.join("refs"))?;
    for (name, text) in [("HEAD", "ref: refs/heads/main\n"), ("config", &config), ("packed-refs", &packed_refs)] {
        fs::write(folder.join(name), text)?;
    }
    if !shallow.is_empty() {
        fs::write(folder.join("shallow"), shallow)?;
    }
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        fs::set_permissions(
            entry.path(),
            Permissions::from_mode(if entry.file_type().is_dir() { 0o755 } else { 0o444 }),
        )?;
    }
    Ok(())
}
