//! Tessl's projects and workspaces, which are Rondo's projects and orgs.

use rondo_core::{
    catalog::Directory,
    events::ForgeKind,
    identity::access::{Caller, Denied},
    ids::ProjectId,
};
use uuid::Uuid;

use crate::json::derived_id;

/// The repository that loops work on, which Tessl takes from their project.
#[derive(Clone, Copy)]
pub struct Home<'a> {
    pub repo: Option<&'a str>,
    /// The kind of the repository's forge. Triggers on GitHub's events listen to this kind instead.
    pub forge: ForgeKind,
}

impl<'a> Home<'a> {
    /// Looks up the kind of the forge that serves the repository. It is GitHub if no connection serves it.
    pub fn new(repo: Option<&'a str>, directory: &Directory) -> Self {
        let serving = repo.and_then(|repo| directory.serving(repo));
        Self { repo, forge: serving.map_or(ForgeKind::Github, |(_, forge, _)| forge.kind) }
    }
}

pub(super) fn project_id(project: ProjectId) -> Uuid {
    derived_id(&format!("project {}", project.0))
}

pub(super) fn workspace_id(org: &str) -> Uuid {
    derived_id(&format!("org {org}"))
}

/// Checks that a project which a request names, by its UUID or by its number, is the caller's.
pub fn check_project(caller: &Caller, given: Option<&str>) -> Result<(), Denied> {
    let id = project_id(caller.project);
    match is_absent_or_names(given, id, &caller.project.0.to_string()) {
        true => Ok(()),
        false => Err(Denied::Forbidden(format!("the key opens only the project {id}"))),
    }
}

/// Checks that a workspace which a request names, by its UUID or by the org's name, is the caller's.
pub fn check_workspace(caller: &Caller, given: Option<&str>) -> Result<(), Denied> {
    match is_absent_or_names(given, workspace_id(&caller.org), &caller.org) {
        true => Ok(()),
        false => Err(Denied::Forbidden(format!("the key opens only the workspace {}", caller.org))),
    }
}

fn is_absent_or_names(given: Option<&str>, id: Uuid, name: &str) -> bool {
    given.is_none_or(|given| given.eq_ignore_ascii_case(&id.to_string()) || given.eq_ignore_ascii_case(name))
}
