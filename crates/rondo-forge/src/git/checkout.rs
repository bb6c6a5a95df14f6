//! This module reads a user's own checkout. Only `branches` adds anything to one.

use std::path::{Path, PathBuf};

use rondo_core::{
    problem::Problem,
    repository::Origin,
    run::{Base, Branch},
};

use super::command::git;

/// The references that may be a repository's default branch, with the likeliest first.
const DEFAULT_BRANCHES: [&str; 5] = [
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
];

pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    /// Finds the checkout that contains a folder.
    pub async fn containing(folder: &Path) -> Result<Self, Problem> {
        let root = git(folder, &["rev-parse", "--show-toplevel"]).await.map_err(|error| match format!("{error:#}") {
            message if message.contains("not a git repository") => Problem::new(
                format!("{} is not in a git repository", folder.display()),
                "a loop works on the repository that holds its file: move it into one, or run `git init` and commit",
            ),
            message if message.contains("cannot start git") => Problem::new("git is missing", "install it"),
            message if message.contains("dubious ownership") => Problem::new(
                format!("git refuses the repository at {}, because it belongs to another user", folder.display()),
                "if you trust that user, run `git config --global --add safe.directory PATH` as the user who runs Rondo, \
                 once with the repository's top folder and once with its .git folder",
            ),
            message => {
                let cause = format!("git cannot read {}: {message}", folder.display());
                Problem::new(cause, "`git status` must work there")
            }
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
        Ok(self.base("HEAD", commit).await)
    }

    /// Gives the commit at the tip of a branch or tag.
    pub async fn at(&self, name: &str) -> Result<Base, Problem> {
        let commit = git(&self.root, &["rev-parse", "--verify", "-q", &format!("{name}^{{commit}}")]).await;
        let missing = |_| Problem::new(format!("{} has no `{name}`", self.root.display()), "correct its `base`");
        Ok(self.base(name, commit.map_err(missing)?).await)
    }

    /// Describes the commit that `name` refers to. On any branch but the default one, the target is the default branch
    /// at their merge base. A diff against it shows what the branch has changed, and nothing that others did since.
    async fn base(&self, name: &str, commit: String) -> Base {
        let resolve = ["rev-parse", "--symbolic-full-name", name];
        let (full_name, candidates) = tokio::join!(git(&self.root, &resolve), self.default_branch_candidates());
        let branch = full_name.ok().and_then(|full_name| Some(branch_name(&full_name)?.to_owned()));
        let mut target = None;
        if let Some(default) = default_branch(&candidates)
            && let Some(name) = branch_name(default).filter(|name| Some(*name) != branch.as_deref())
            && let Ok(commit) = git(&self.root, &["merge-base", default, &commit]).await
        {
            target = Some(Branch { name: name.to_owned(), commit });
        }
        Base { repo: self.root.clone(), commit, branch, target, ..Base::default() }
    }

    /// Gives the web address of the `origin` remote.
    pub async fn origin(&self) -> Option<String> {
        self.origin_remote().await.map(|origin| origin.address)
    }

    /// Gives the web address of the `origin` remote, with whether that is a guess.
    pub async fn origin_remote(&self) -> Option<Origin> {
        Origin::of_remote(&git(&self.root, &["remote", "get-url", "origin"]).await.ok()?)
    }

    /// Gives the checkout of a submodule, if the user has made one.
    pub async fn submodule(&self, path: &str) -> Option<Self> {
        let root = self.root.join(path);
        // No commit can hold a `.git`, so a folder that has one is the user's own doing.
        let is_own = root.join(".git").exists() && root.canonicalize().is_ok_and(|real| real == root);
        if is_own { Self::containing(&root).await.ok().filter(|found| found.root == root) } else { None }
    }

    /// Gives the default branch at its tip.
    pub async fn default_branch(&self) -> Option<Branch> {
        let candidates = self.default_branch_candidates().await;
        let reference = default_branch(&candidates)?;
        let commit = git(&self.root, &["rev-parse", "--verify", reference]).await.ok()?;
        Some(Branch { name: branch_name(reference)?.to_owned(), commit })
    }

    async fn default_branch_candidates(&self) -> String {
        let list = [&["for-each-ref", "--format=%(refname) %(symref)"], &DEFAULT_BRANCHES[..]].concat();
        git(&self.root, &list).await.unwrap_or_default()
    }

    /// Gives the `.git` folder that all worktrees of the repository share.
    pub async fn git_folder(&self) -> anyhow::Result<PathBuf> {
        Ok(self.root.join(git(&self.root, &["rev-parse", "--git-common-dir"]).await?))
    }

    /// Tells whether the origin's branch of this name is known to contain a commit.
    pub async fn is_pushed(&self, commit: &str, branch: &str) -> bool {
        git(&self.root, &["merge-base", "--is-ancestor", commit, &format!("refs/remotes/origin/{branch}")])
            .await
            .is_ok()
    }

    /// Gives the paths of the files and the submodules of HEAD, which are what a run will find.
    pub async fn committed_paths(&self) -> Vec<String> {
        let paths = git(&self.root, &["ls-tree", "-r", "--name-only", "-z", "HEAD"]).await.unwrap_or_default();
        paths.split_terminator('\0').map(str::to_owned).collect()
    }

    /// Tells whether a tracked file outside `.rondo` differs from HEAD.
    pub async fn has_uncommitted_changes(&self) -> bool {
        let status = git(&self.root, &["status", "--porcelain", "--untracked-files=no", "--", ":!.rondo"]).await;
        status.is_ok_and(|changes| !changes.is_empty())
    }
}

/// Picks the default branch from lines that each hold a reference's name and, if it is symbolic, what it points at.
fn default_branch(references: &str) -> Option<&str> {
    DEFAULT_BRANCHES.iter().find_map(|wanted| {
        let (name, pointed_at) =
            references.lines().filter_map(|line| line.split_once(' ')).find(|(name, _)| name == wanted)?;
        Some(if pointed_at.is_empty() { name } else { pointed_at })
    })
}

fn branch_name(reference: &str) -> Option<&str> {
    reference.strip_prefix("refs/heads/").or(reference.strip_prefix("refs/remotes/origin/"))
}
