//! What the operator has opened to every user of a server. Host paths and private addresses are nobody else's to allow.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::Result;
use rondo_core::{
    definition::{HostRule, web_address},
    ids::ProjectId,
    kit::{Kit, Origin, Tool},
    problem::Problem,
};
use url::Url;

use crate::Engine;

#[derive(Clone, Debug, Default)]
pub struct Allowed {
    pub repos: Vec<Repo>,
    /// Folders that may be mounted as tools, without links.
    pub mounts: Vec<PathBuf>,
    pub hosts: Vec<HostRule>,
}

/// A repository, or what the operator has allowed together with all below it.
#[derive(Clone, Debug)]
pub enum Repo {
    /// Without links.
    Folder(PathBuf),
    Url(Url),
}

impl FromStr for Repo {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(if text.contains("://") {
            Self::Url(web_address(text)?)
        } else {
            Self::Folder(Path::new(text).canonicalize()?)
        })
    }
}

impl Repo {
    fn holds(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder(outer), Self::Folder(inner)) => inner.starts_with(outer),
            (Self::Url(outer), Self::Url(inner)) => {
                outer.origin() == inner.origin() && Path::new(inner.path()).starts_with(outer.path())
            }
            (Self::Folder(_), Self::Url(_)) | (Self::Url(_), Self::Folder(_)) => false,
        }
    }
}

impl Allowed {
    pub(crate) fn has_repo(&self, repo: &Repo) -> bool {
        self.repos.iter().any(|allowed| allowed.holds(repo))
    }
}

impl Engine {
    /// Replaces each folder of the host in a kit by its real path, and lists those that the run may not have. The answer
    /// is the same whether or not a forbidden one exists.
    pub(crate) fn vet_folders(&self, project: ProjectId, kit: &mut Kit) -> Vec<Problem> {
        let vet = |folder: &Path, flag: &str, is_allowed: &dyn Fn(&PathBuf) -> bool| {
            let is_apart = |real: &PathBuf| !real.starts_with(&self.data) && !self.data.starts_with(real);
            let real = folder.canonicalize().ok().filter(|real| real.is_dir() && is_apart(real));
            real.filter(|real| !project.is_served() || is_allowed(real)).ok_or_else(|| {
                let message = format!("there is no folder {}, or it is not allowed", folder.display());
                Problem::new(message, format!("name one apart from Rondo's data, which a server has with {flag}"))
            })
        };
        let mut problems = Vec::new();
        let mut recipes = vec![("agent", kit.agent.as_mut()), ("reviewer.agent", kit.reviewer.as_mut())];
        for tool in &mut kit.tools {
            match tool {
                Tool::Installed(recipe) => recipes.push(("environment", Some(recipe))),
                Tool::Folder(folder) => {
                    match vet(folder, "--allow-mount", &|real| {
                        self.allowed.mounts.iter().any(|outer| real.starts_with(outer))
                    }) {
                        Ok(real) => *folder = real,
                        Err(problem) => problems.push(problem.at_key("environment")),
                    }
                }
            }
        }
        for (key, recipe) in recipes {
            if let Some(Origin::Git { repository, .. }) = recipe.map(|recipe| &mut recipe.origin)
                && repository.starts_with('/')
            {
                match vet(Path::new(repository), "--allow-repo", &|real| {
                    self.allowed.has_repo(&Repo::Folder(real.clone()))
                }) {
                    Ok(real) => *repository = real.display().to_string(),
                    Err(problem) => problems.push(problem.at_key(key)),
                }
            }
        }
        problems
    }
}
