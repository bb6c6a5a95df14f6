//! A user's own checkout, whose files and references are only ever read.

use std::path::{Path, PathBuf};

use rondo_core::{
    problem::Problem,
    run::{Base, Branch},
};

use url::Url;

use crate::git::git;

/// Where a repository's default branch may be found, the likeliest first.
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
        Ok(self.base("HEAD", commit).await)
    }

    /// The tip of a branch or tag.
    pub async fn at(&self, name: &str) -> Result<Base, Problem> {
        let commit = git(&self.root, &["rev-parse", "--verify", "-q", &format!("{name}^{{commit}}")]).await;
        let missing = |_| Problem::new(format!("{} has no `{name}`", self.root.display()), "correct its `base`");
        Ok(self.base(name, commit.map_err(missing)?).await)
    }

    /// Gives the commit its branch's name. Off the default branch, that one is the target, as it was where the two
    /// parted: this shows what the branch has changed, and nothing of what others have done since.
    async fn base(&self, name: &str, commit: String) -> Base {
        let resolve = ["rev-parse", "--symbolic-full-name", name];
        let list = [&["for-each-ref", "--format=%(refname) %(symref)"], &DEFAULT_BRANCHES[..]].concat();
        let (full_name, candidates) = tokio::join!(git(&self.root, &resolve), git(&self.root, &list));
        let branch = full_name.ok().and_then(|full_name| Some(branch_name(&full_name)?.to_owned()));
        let candidates = candidates.unwrap_or_default();
        let mut target = None;
        if let Some(default) = default_branch(&candidates)
            && let Some(name) = branch_name(default).filter(|name| Some(*name) != branch.as_deref())
            && let Ok(commit) = git(&self.root, &["merge-base", default, &commit]).await
        {
            target = Some(Branch { name: name.to_owned(), commit });
        }
        Base { repo: self.root.clone(), commit, branch, target, ..Base::default() }
    }

    /// The web address of what the checkout was cloned from, without any login. One for SSH is taken to have its twin.
    pub async fn origin(&self) -> Option<String> {
        let remote = git(&self.root, &["remote", "get-url", "origin"]).await.ok()?;
        let spelt_out = if remote.contains("://") { remote } else { format!("ssh://{}", remote.replacen(':', "/", 1)) };
        let url = Url::parse(&spelt_out).ok()?;
        match url.scheme() {
            "http" | "https" => Some(format!("{}{}", url.origin().ascii_serialization(), url.path())),
            "ssh" if !url.host_str()?.starts_with('.') => Some(format!("https://{}{}", url.host_str()?, url.path())),
            _ => None,
        }
    }

    /// The branch that is checked out, if the origin is known to have its head there.
    pub async fn pushed_branch(&self) -> Option<String> {
        let branch = git(&self.root, &["symbolic-ref", "--short", "HEAD"]).await.ok()?;
        let theirs = format!("refs/remotes/origin/{branch}");
        git(&self.root, &["merge-base", "--is-ancestor", "HEAD", &theirs]).await.ok().map(|_| branch)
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

/// Takes lines of a reference's name and, for a symbolic one, what it points at.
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
