//! Which of the host's folders a loop may use. A refusal is the same whether or not a forbidden path exists.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rondo_core::{
    catalog::resources::{AgentInstalls, InstallSource, ResolvedResources, Tool},
    ids::Home,
    problem::Problem,
};
use rondo_forge::Checkout;

use crate::{App, Repo};

/// Judges a repository that no connection serves.
pub fn repo(app: &App, text: &str) -> Result<Repo, Problem> {
    let is_usable = |repo: &Repo| match repo {
        Repo::Folder(_) => text.starts_with('/') && app.allowed.has_repo(repo),
        Repo::Url(url) => url.scheme() == "https" || app.allowed.has_repo(repo),
    };
    text.parse().ok().filter(is_usable).ok_or_else(|| {
        let remedy = "give an https URL with no login, one that a connection serves, or a full path for which the \
                      server was started with --allow-repo";
        Problem::new("the server has no such repository, or does not allow it", remedy).at_key("repos")
    })
}

/// Opens the repository that holds a folder. Both must be allowed.
pub async fn checkout(app: &App, folder: &str) -> Result<Checkout> {
    repo(app, folder)?;
    let checkout = Checkout::containing(folder.as_ref()).await?;
    repo(app, &checkout.root.to_string_lossy())?;
    Ok(checkout)
}

/// Replaces each folder of the host in a run's resources by its real path, and lists those that the run may not have.
pub(crate) fn check_folders(app: &App, home: Home, resources: &mut ResolvedResources) -> Vec<Problem> {
    let check = |folder: &Path, flag: &str, is_allowed: &dyn Fn(&PathBuf) -> bool| {
        let is_apart = |real: &PathBuf| !real.starts_with(&app.data.0) && !app.data.0.starts_with(real);
        let real = folder.canonicalize().ok().filter(|real| real.is_dir() && is_apart(real));
        real.filter(|real| !home.is_served() || is_allowed(real)).ok_or_else(|| {
            let message = format!("there is no folder {}, or it is not allowed", folder.display());
            Problem::new(message, format!("name one apart from Rondo's data, which a server has with {flag}"))
        })
    };
    let may_be_mounted = |real: &PathBuf| app.allowed.mounts.iter().any(|outer| real.starts_with(outer));
    let may_be_cloned = |real: &PathBuf| app.allowed.has_repo(&Repo::Folder(real.clone()));

    let mut problems = Vec::new();
    let AgentInstalls { agent, reviewer, other_agents } = &mut resources.agents;
    let mut recipes = vec![("agent", agent.as_mut()), ("reviewer.agent", reviewer.as_mut())];
    recipes.extend(other_agents.values_mut().map(|recipe| ("agent", Some(recipe))));
    for tool in &mut resources.tools {
        match tool {
            Tool::Installed(recipe) => recipes.push(("environment", Some(recipe))),
            Tool::Folder(folder) => match check(folder, "--allow-mount", &may_be_mounted) {
                Ok(real) => *folder = real,
                Err(problem) => problems.push(problem.at_key("environment")),
            },
        }
    }
    for (key, recipe) in recipes {
        if let Some(InstallSource::Git { repository, .. }) = recipe.map(|recipe| &mut recipe.origin)
            && repository.starts_with('/')
        {
            match check(Path::new(repository), "--allow-repo", &may_be_cloned) {
                Ok(real) => *repository = real.display().to_string(),
                Err(problem) => problems.push(problem.at_key(key)),
            }
        }
    }
    problems
}
