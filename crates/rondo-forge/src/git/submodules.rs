//! This module brings a submodule's commits into a mirror of its own, and writes them out for a run.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use rondo_core::run::{Base, Branch};
use rondo_sandbox::time_since_change;

use super::{mirror::Mirrors, remote::Remote};

/// The file of a mirror that holds the commit and the name of its remote's default branch.
const DEFAULT_BRANCH: &str = "default-branch";
const DEFAULT_BRANCH_KEPT_FOR: Duration = Duration::from_mins(10);

impl Mirrors {
    /// Fetches the commit of `base` from its remote, unless the mirror has it.
    pub async fn fetch_commit(&self, base: &Base, remote: impl Future<Output = Result<Remote>>) -> Result<()> {
        if !self.has(base) {
            self.fetch_from(base, &remote.await?, &base.commit).await?.context("its remote has no such commit")?;
        }
        Ok(())
    }

    /// Fetches the remote's default branch, unless that was done a short while ago.
    pub async fn fetch_default_branch(
        &self,
        base: &Base,
        remote: impl Future<Output = Result<Remote>>,
    ) -> Result<Option<Branch>> {
        let file = self.path(base).join(DEFAULT_BRANCH);
        if time_since_change(&file).is_none_or(|age| age >= DEFAULT_BRANCH_KEPT_FOR) {
            // After a failure too, the next runs do not ask again.
            fs::write(&file, "")?;
            let remote = remote.await?;
            let Some(tip) = self.look_up(&remote, "HEAD").await? else { return Ok(None) };
            self.fetch_commit(&Base { commit: tip.object.clone(), ..base.clone() }, async { Ok(remote) }).await?;
            fs::write(&file, format!("{} {}", tip.object, tip.branch.unwrap_or_default()))?;
        }
        let saved = fs::read_to_string(file)?;
        let branch = saved.split_once(' ').filter(|(_, name)| !name.is_empty());
        Ok(branch.map(|(commit, name)| Branch { name: name.to_owned(), commit: commit.to_owned() }))
    }

    /// Writes a submodule's history into a folder of `submodules` that is named after its commit. The file `about` in
    /// it has three lines: the submodule's address, and the name and the commit of its default branch.
    pub async fn export_submodule(&self, base: &Base, address: &str, submodules: &Path) -> Result<()> {
        let folder = submodules.join(&base.commit);
        let draft = folder.with_extension("new");
        self.export_history(base, &draft).await?;
        let target =
            base.target.as_ref().filter(|target| self.has(&Base { commit: target.commit.clone(), ..base.clone() }));
        let [name, commit] = target.map_or(["", ""], |target| [&target.name, &target.commit]);
        fs::write(draft.join("about"), format!("{address}\n{name}\n{commit}\n"))?;
        fs::set_permissions(draft.join("about"), Permissions::from_mode(0o444))?;
        fs::set_permissions(submodules, Permissions::from_mode(0o755))?;
        Ok(fs::rename(draft, folder)?)
    }
}
