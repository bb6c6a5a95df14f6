//! This module joins several repositories into one commit, for a run that works on all of them.

use anyhow::Result;
use rondo_core::{delivery::WorkspaceRepo, run::Base};

use super::{command::git, mirror::Mirrors};

impl Mirrors {
    /// Makes one commit that has each of the base's parts in its folder, and all their histories.
    ///
    /// If some part has a fork point, a second commit joins the fork points in the same way. It is an ancestor of the
    /// first, so `git diff TARGET...HEAD` shows what is new.
    pub async fn join(&self, base: &Base) -> Result<(String, Option<String>)> {
        let mut target = None;
        if base.parts.iter().any(|part| part.fork_point.is_some()) {
            let fork_points = base.parts.iter().map(|part| part.fork_point.as_deref().unwrap_or(&part.commit));
            target = Some(self.side_by_side(base, fork_points.collect()).await?);
        }
        let parents = base.parts.iter().map(|part| part.commit.as_str()).chain(target.as_deref());
        Ok((self.side_by_side(base, parents.collect()).await?, target))
    }

    /// Commits a tree that has each part in its folder. `parents` must begin with one commit for each part, in order.
    async fn side_by_side(&self, base: &Base, parents: Vec<&str>) -> Result<String> {
        let temp_dir = tempfile::tempdir_in(self.path(base))?;
        let index = temp_dir.path().join("index");
        for (WorkspaceRepo { folder, .. }, commit) in base.parts.iter().zip(&parents) {
            self.git_with_index(base, &index, &["read-tree", "-i", &format!("--prefix={folder}/"), commit]).await?;
        }
        let tree = self.git_with_index(base, &index, &["write-tree"]).await?;
        self.commit(base, &tree, &parents, "Put the repositories side by side", jiff::Timestamp::UNIX_EPOCH).await
    }

    /// Gives the merge base of two commits, or `None` if they have no history in common.
    pub async fn fork_point(&self, base: &Base, commit: &str, other: &str) -> Option<String> {
        git(&self.path(base), &["--git-dir=.", "merge-base", commit, other]).await.ok()
    }
}
