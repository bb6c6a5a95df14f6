//! Single files of a commit in a mirror.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{definition::LARGEST_FILE, problem::Problem, run::Base, units::show_size};
use rondo_sandbox::process;

use crate::{
    Mirrors,
    git::{self, git},
};

impl Mirrors {
    /// Of the files that are, or lie below, one of `within`. An empty one stands for the whole commit.
    pub async fn paths(&self, base: &Base, within: &[&str]) -> Result<Vec<String>> {
        let mut arguments =
            vec!["--git-dir=.", "--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only", &base.commit, "--"];
        arguments.extend(within.iter().map(|path| if path.is_empty() { "." } else { path }));
        Ok(git(&self.path(base), &arguments).await?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// One that is too large is a [`Problem`].
    pub async fn read(&self, base: &Base, path: &str) -> Result<Vec<u8>> {
        let mirror = self.path(base);
        let file = format!("{}:{path}", base.commit);
        if git(&mirror, &["--git-dir=.", "cat-file", "-s", &file]).await?.parse::<u64>()? > LARGEST_FILE {
            bail!(Problem::new(format!("the file is over {}", show_size(LARGEST_FILE)), "shorten it"));
        }
        process::exact_output(&mut git::command(&mirror, &[], &["--git-dir=.", "cat-file", "blob", &file])).await
    }

    /// Gives a commit that adds one file to the base.
    pub async fn add(&self, base: &Base, (path, text): (&str, &str), message: &str, date: Timestamp) -> Result<String> {
        let scratch = tempfile::tempdir_in(self.path(base))?;
        let index = scratch.path().join("index");
        let file = scratch.path().join("file");
        std::fs::write(&file, text)?;
        let blob = self.staged(base, &index, &["hash-object", "-w", "--no-filters", &file.to_string_lossy()]).await?;
        self.staged(base, &index, &["read-tree", &base.commit]).await?;
        self.staged(base, &index, &["update-index", "--add", "--cacheinfo", "100644", &blob, path]).await?;
        let tree = self.staged(base, &index, &["write-tree"]).await?;
        self.commit(base, &tree, &[&base.commit], message, date).await
    }
}
