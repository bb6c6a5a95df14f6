//! The commit and the repositories that a run starts from.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::delivery::WorkspaceRepo;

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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub commit: String,
}

impl Base {
    /// Turns a path of the workspace into a path of its own repository. It gives `None` for a path that lies in no
    /// repository.
    pub fn within<'a>(&self, path: &'a str) -> Option<&'a str> {
        if self.parts.len() <= 1 {
            return Some(path);
        }
        self.parts.iter().find_map(|part| path.strip_prefix(&part.folder)?.strip_prefix('/'))
    }
}
