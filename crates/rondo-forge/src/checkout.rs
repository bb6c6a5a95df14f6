//! A user's own checkout, which is only ever read.

use std::path::{Path, PathBuf};

use rondo_core::{problem::Problem, run::Base};

use crate::git::git;

pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    pub async fn holding(folder: &Path) -> Result<Self, Problem> {
        let root = git(folder, &["rev-parse", "--show-toplevel"]).await.map_err(|error| match format!("{error:#}") {
            said if said.contains("not a git repository") => Problem::new(
                format!("{} is not in a git repository", folder.display()),
                "a loop works on the repository that holds its file: move it into one, or run `git init` and commit",
            ),
            said if said.contains("cannot start git") => Problem::new("git is missing", "install it"),
            said => Problem::new(format!("git cannot read {}: {said}", folder.display()), "`git status` must work there"),
        })?;
        Ok(Self { root: root.into() })
    }

    pub async fn head(&self) -> Result<Base, Problem> {
        let commit = git(&self.root, &["rev-parse", "--verify", "HEAD^{commit}"]).await.map_err(|_| {
            Problem::new(
                format!("{} has no commit yet", self.root.display()),
                "a run starts from HEAD, so commit first",
            )
        })?;
        Ok(Base { repo: self.root.clone(), commit, origin: None })
    }

    /// Where the checkout was cloned from.
    pub async fn origin(&self) -> Option<String> {
        git(&self.root, &["remote", "get-url", "origin"]).await.ok()
    }

    /// The names at the top of HEAD, which are what a run will find.
    pub async fn committed_names(&self) -> Vec<String> {
        let names = git(&self.root, &["ls-tree", "--name-only", "-z", "HEAD"]).await.unwrap_or_default();
        names.split_terminator('\0').map(str::to_owned).collect()
    }

    /// Whether a tracked file other than a loop differs from HEAD.
    pub async fn has_uncommitted_changes(&self) -> bool {
        let status = git(&self.root, &["status", "--porcelain", "--untracked-files=no", "--", ":!.rondo"]).await;
        status.is_ok_and(|changes| !changes.is_empty())
    }
}
