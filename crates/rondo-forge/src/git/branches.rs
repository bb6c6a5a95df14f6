//! This module makes a branch of a run's work in a user's checkout. It changes neither the files nor the index.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use rondo_core::{problem::Problem, repository::Pointer};

use super::{
    checkout::Checkout,
    command::{git, git_with_env},
};

/// The commit on which a new branch was begun.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BranchStart {
    /// HEAD, which is the run's base.
    Head,
    /// HEAD, which has moved on from the base. The work was merged with what has changed since.
    MovedHead,
    /// The run's base, because the work conflicts with what has changed since.
    BaseForConflict,
    /// The run's base, because HEAD does not descend from it.
    Base,
}

impl Checkout {
    pub async fn has_commit(&self, commit: &str) -> bool {
        git(&self.root, &["cat-file", "-e", &format!("{commit}^{{commit}}")]).await.is_ok()
    }

    /// Commits a patch that was made on `base`, as the new branch `name`.
    pub async fn make_branch(&self, name: &str, base: &str, patch: &Path, message: &str) -> Result<BranchStart> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        let env = [("GIT_INDEX_FILE", &*index.to_string_lossy())];
        git_with_env(&self.root, &env, &["read-tree", base]).await?;
        let apply = ["apply", "--cached", "--whitespace=nowarn", &*patch.to_string_lossy()];
        git_with_env(&self.root, &env, &apply).await.context("the run's patch does not fit its base")?;
        let mut commit = self.commit(&git_with_env(&self.root, &env, &["write-tree"]).await?, base, message).await?;

        let head = git(&self.root, &["rev-parse", "HEAD"]).await?;
        let mut start = if head == base { BranchStart::Head } else { BranchStart::Base };
        if head != base && git(&self.root, &["merge-base", "--is-ancestor", base, &head]).await.is_ok() {
            start = BranchStart::BaseForConflict;
            if let Ok(tree) = git(&self.root, &["merge-tree", "--write-tree", &head, &commit]).await {
                commit = self.commit(&tree, &head, message).await?;
                start = BranchStart::MovedHead;
            }
        }
        let unmade =
            |error| Problem::new(format!("the branch cannot be made: {error}"), "give another name with --branch");
        git(&self.root, &["branch", "--no-track", "--", name, &commit]).await.map_err(unmade)?;
        Ok(start)
    }

    pub async fn points_to_lfs_object(&self, commit: &str, oid: &str) -> bool {
        git(&self.root, &["grep", "-qF", &format!("oid sha256:{oid}"), commit]).await.is_ok()
    }

    /// Puts an object where git-lfs finds it when the branch is checked out or pushed.
    pub async fn add_lfs_object(&self, oid: &str, file: &Path) -> Result<()> {
        let pointer = Pointer { oid: oid.to_owned(), size: file.metadata()?.len() };
        let place = self.git_folder().await?.join(pointer.path_in_repository());
        let folder = place.parent().context("the object has no folder")?;
        fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        fs::copy(file, &draft)?;
        Ok(draft.persist(place).map(drop)?)
    }

    /// The commit is the user's own, unless git knows of no name for them.
    async fn commit(&self, tree: &str, parent: &str, message: &str) -> Result<String> {
        let has_name = git(&self.root, &["var", "GIT_COMMITTER_IDENT"]).await.is_ok();
        let name: &[&str] = if has_name { &[] } else { &["-c", "user.name=Rondo", "-c", "user.email=rondo@localhost"] };
        git(&self.root, &[name, &["commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree]].concat()).await
    }
}
