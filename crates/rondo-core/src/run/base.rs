//! The commit and the repositories that a run starts from.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    definition::Definition,
    delivery::{Delivery, Pushed, WorkspaceRepo},
};

/// The commit that a run starts from. For several repositories it is one of Rondo's own, with a folder for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Base {
    /// The repository's folder on the host, or else only the name of its mirror.
    pub repo: PathBuf,
    pub commit: String,
    /// The repository's own commit that `commit` builds on, if `carry` made `commit`.
    pub origin: Option<String>,
    /// The repositories of the workspace. The list is empty for a run that is to push nothing, and whose one repository
    /// is on the host.
    pub parts: Vec<WorkspaceRepo>,
    /// The folder in which commands start, relative to the top of the workspace.
    pub workdir: String,
    /// The branch whose tip is `commit`, if there is one.
    pub branch: Option<String>,
    /// The other branch that the work is meant for, such as a pull request's target.
    pub target: Option<Branch>,
    pub source: BaseSource,
}

/// Whose code a run starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BaseSource {
    /// It is the loop's own `base`, or in the foreground the checkout's HEAD.
    #[default]
    OwnBase,
    /// It is another branch or commit of the repository.
    OtherBranch,
    Fork,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub commit: String,
}

impl Base {
    pub fn is_from_a_fork(&self) -> bool {
        self.source == BaseSource::Fork
    }

    /// Tells whether a run from this base may write what later runs read.
    pub fn may_write_memory(&self, definition: &Definition) -> bool {
        definition.equipment.forks.memory || !self.is_from_a_fork()
    }

    /// Tells whether this is the loop's own base as the repository has it, with no carried work.
    pub fn is_own(&self) -> bool {
        self.source == BaseSource::OwnBase && self.origin.is_none()
    }

    /// Gives the base of a run that continues one which had this base, and made these deliveries.
    pub fn continued_after(mut self, deliveries: &[Delivery]) -> Self {
        for part in &mut self.parts {
            let latest = deliveries.iter().rfind(|delivery| delivery.repo.as_ref() == Some(&part.repo));
            let pushed = latest.and_then(|it| Some(Pushed { branch: it.branch.clone()?, commit: it.commit.clone()? }));
            part.pushed = pushed.or(part.pushed.take());
        }
        self
    }

    /// Gives the repository's own commit below any carried work.
    pub fn without_carried_work(self) -> Self {
        Self { commit: self.origin.unwrap_or(self.commit), origin: None, ..self }
    }

    /// Turns a path of the workspace into a path of its own repository. It gives `None` for a path that lies in no
    /// repository.
    pub fn within<'a>(&self, path: &'a str) -> Option<&'a str> {
        if self.parts.len() <= 1 {
            return Some(path);
        }
        self.parts.iter().find_map(|part| path.strip_prefix(&part.folder)?.strip_prefix('/'))
    }
}
