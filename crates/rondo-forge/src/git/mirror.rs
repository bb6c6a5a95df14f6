//! This module keeps mirrors, which are cached bare copies of repositories that no sandbox sees.
//!
//! A mirror holds only the history of commits that runs have started from. The owner's stashes, other branches, hooks
//! and remotes (whose URLs may hold tokens) never reach it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use rondo_core::run::Base;
use rondo_sandbox::lock;
use sha2::{Digest, Sha256};

use super::command::{fetch_options, git, git_with_env};

/// The folder that holds all mirrors. A [`Base`] says which mirror a method works in.
#[derive(Clone)]
pub struct Mirrors {
    pub(super) root: PathBuf,
    /// The mirrors that this process has added to since they were last considered for packing.
    pub(super) changed: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl Mirrors {
    pub fn new(root: PathBuf) -> Self {
        Self { root, changed: Arc::default() }
    }

    pub fn path(&self, base: &Base) -> PathBuf {
        let digest = Sha256::digest(base.repo.as_os_str().as_encoded_bytes());
        self.root.join(format!("{}-{}.git", hex::encode(&digest[..12]), Self::object_format(base)))
    }

    pub fn object_format(base: &Base) -> &'static str {
        if base.commit.len() == 64 { "sha256" } else { "sha1" }
    }

    /// Makes the mirror if need be, and locks it.
    pub(super) async fn open(&self, base: &Base) -> Result<File> {
        let mirror = self.path(base);
        let format = format!("--object-format={}", Self::object_format(base));
        let lock = lock::acquire(&mirror.with_extension("lock")).await?;
        fs::create_dir_all(&mirror)?;
        git(&mirror, &["-c", "init.defaultRefFormat=files", "init", "-q", "--bare", "--template=", &format]).await?;
        Ok(lock)
    }

    pub(super) fn note_change(&self, base: &Base) {
        self.changed.lock().unwrap_or_else(PoisonError::into_inner).insert(self.path(base));
    }

    /// Writes one folder of the commit as a tar archive.
    pub async fn archive(&self, base: &Base, folder: &Path, tar: &Path) -> Result<()> {
        let output = format!("--output={}", tar.display());
        let tree = format!("{}:{}", base.commit, folder.display());
        git(&self.path(base), &["--git-dir=.", "archive", "--format=tar", &output, &tree]).await.map(drop)
    }

    /// Tells whether the mirror holds the commit. The reference's file is proof of that, because git writes it last and
    /// nothing here packs references.
    pub fn has(&self, base: &Base) -> bool {
        self.path(base).join("refs/rondo").join(&base.commit).exists()
    }

    /// Tells whether the base has a target whose commit is not in the mirror.
    pub async fn lacks_target(&self, base: &Base) -> bool {
        let Some(target) = &base.target else { return false };
        git(&self.path(base), &["--git-dir=.", "cat-file", "-e", &target.commit]).await.is_err()
    }

    /// Makes sure that the mirror holds the commit.
    pub async fn fetch(&self, base: &Base) -> Result<()> {
        if self.has(base) && !self.lacks_target(base).await {
            return Ok(());
        }
        let _lock = self.open(base).await?;
        // A partial clone lacks the files of earlier commits, so it has no history to give.
        if git(&base.repo, &["config", "--get-regexp", r"^remote\..*\.promisor$"]).await.is_err() {
            return self.fetch_with(base, "--update-shallow").await;
        }
        self.fetch_with(base, "--depth=1").await?;
        if let Some(target) = &base.target {
            let since_target = format!("{}..{}", target.commit, base.commit);
            let count: u64 =
                git(&base.repo, &["rev-list", "--count", "--ancestry-path", &since_target]).await?.parse()?;
            // This fetch fails if the clone's remote is needed and cannot be reached. The run then has no target.
            let _ = self.fetch_with(base, &format!("--depth={}", count + 1)).await;
        }
        Ok(())
    }

    async fn fetch_with(&self, base: &Base, depth: &str) -> Result<()> {
        let repo = base.repo.to_string_lossy();
        let refspec = format!("{0}:refs/rondo/{0}", base.commit);
        // These options are needed because the owner's own settings may turn on the checks of objects.
        let options = fetch_options();
        let fetch = ["--git-dir=.", "-c", "protocol.version=2", "fetch", "-q", depth, "--", &repo, &refspec];
        let fetch: Vec<&str> = options.iter().map(String::as_str).chain(fetch).collect();
        // A sparse clone lacks files of this commit too, which git then gets from its remote, as a checkout would.
        git_with_env(&self.path(base), &[("GIT_NO_LAZY_FETCH", "0")], &fetch)
            .await
            .with_context(|| format!("cannot read the commit from {repo}"))
            .map(|_| self.note_change(base))
    }
}
