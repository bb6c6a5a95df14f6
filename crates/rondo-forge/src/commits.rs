//! Commits that Rondo makes of a run's patch. The same patch always gives the same commit, so a push can be repeated.
//!
//! A patch is git's own output from Rondo's sandbox, and is applied to an index, never to files.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use rondo_core::{delivery::Part, run::Base};
use sha2::{Digest, Sha256};

use crate::{
    Mirrors,
    git::{git, git_with},
};

/// What a run has changed in one repository.
pub struct Change {
    pub commit: String,
    /// Equal for the same change, wherever in its files it has come to lie.
    pub fingerprint: String,
}

impl Mirrors {
    /// The tree of the base with the patch.
    pub async fn patched(&self, base: &Base, patch: &Path) -> Result<String> {
        let scratch = tempfile::tempdir_in(self.path(base))?;
        let index = scratch.path().join("index");
        self.staged(base, &index, &["read-tree", &base.commit]).await?;
        self.staged(base, &index, &["apply", "--cached", "--whitespace=nowarn", &patch.to_string_lossy()]).await?;
        self.staged(base, &index, &["write-tree"]).await
    }

    /// Commits one repository's share of a patched tree, if that has changed.
    pub async fn change(
        &self,
        base: &Base,
        tree: &str,
        part: &Part,
        message: &str,
        date: Timestamp,
    ) -> Result<Option<Change>> {
        let mirror = self.path(base);
        let own = git(&mirror, &["--git-dir=.", "rev-parse", "--verify", &format!("{tree}:{}", part.folder)]).await;
        let own = own.with_context(|| format!("the run has removed all of {}", part.repo))?;
        let Some(fingerprint) = self.fingerprint(base, &part.commit, &own).await? else { return Ok(None) };
        Ok(Some(Change { commit: self.commit(base, &own, &[&part.commit], message, date).await?, fingerprint }))
    }

    /// Of the difference between two trees, if there is one.
    pub async fn fingerprint(&self, base: &Base, from: &str, to: &str) -> Result<Option<String>> {
        let diff = tempfile::NamedTempFile::new_in(self.path(base))?;
        let output = format!("--output={}", diff.path().display());
        git(&self.path(base), &["--git-dir=.", "diff-tree", "-r", "-p", "-U1", "--binary", &output, from, to]).await?;
        if diff.path().metadata()?.len() == 0 {
            return Ok(None);
        }
        tokio::task::spawn_blocking(move || fingerprint(diff.path())).await?.map(Some)
    }

    pub async fn contains(&self, base: &Base, commit: &str, ancestor: &str) -> bool {
        git(&self.path(base), &["--git-dir=.", "merge-base", "--is-ancestor", ancestor, commit]).await.is_ok()
    }

    /// None if the two conflict.
    pub async fn merge(
        &self,
        base: &Base,
        parents: [&str; 2],
        message: &str,
        date: Timestamp,
    ) -> Result<Option<String>> {
        match git(&self.path(base), &["--git-dir=.", "merge-tree", "--write-tree", parents[0], parents[1]]).await {
            Ok(tree) => self.commit(base, &tree, &parents, message, date).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    pub(crate) async fn commit(
        &self,
        of: &Base,
        tree: &str,
        parents: &[&str],
        message: &str,
        date: Timestamp,
    ) -> Result<String> {
        let mut arguments = vec!["--git-dir=.", "-c", "user.name=Rondo", "-c", "user.email=rondo@localhost"];
        arguments.extend(["commit-tree", "--no-gpg-sign", "-m", message, tree]);
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        let date = format!("@{} +0000", date.as_second());
        let commit =
            git_with(&self.path(of), &[("GIT_AUTHOR_DATE", &date), ("GIT_COMMITTER_DATE", &date)], &arguments).await?;
        self.retain(of, &commit).await?;
        Ok(commit)
    }

    pub(crate) async fn retain(&self, of: &Base, commit: &str) -> Result<()> {
        let mirror = self.path(of);
        let reference = format!("refs/rondo/{commit}");
        if !mirror.join(&reference).exists() {
            git(&mirror, &["--git-dir=.", "update-ref", &reference, commit]).await?;
        }
        Ok(())
    }

    pub(crate) async fn staged(&self, of: &Base, index: &Path, arguments: &[&str]) -> Result<String> {
        let env = [("GIT_INDEX_FILE", &*index.to_string_lossy())];
        git_with(&self.path(of), &env, &[&["--git-dir=."], arguments].concat()).await
    }
}

fn fingerprint(diff: &Path) -> Result<String> {
    let mut digest = Sha256::new();
    for line in BufReader::new(File::open(diff)?).split(b'\n') {
        let line = line?;
        digest.update(if line.starts_with(b"@@") || line.starts_with(b"index ") { &[] } else { &line[..] });
        digest.update("\n");
    }
    Ok(hex::encode(digest.finalize()))
}
