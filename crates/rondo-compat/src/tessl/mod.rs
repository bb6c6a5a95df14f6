//! Tessl Loops: `tessl.json`, and the resources of its API.

mod action;
mod environments;
mod findings;
pub(crate) mod layout;
mod loops;
mod manifest;
pub mod phrase;
mod runs;
mod triggers;
mod view;

use rondo_core::{adapters::Declaration, events::ForgeKind, ids::ProjectId, problem::Problem};
use uuid::Uuid;

use crate::json::derived_id;

pub use self::{
    environments::{EnvironmentBody, describe_environment},
    findings::{describe_finding, finding_edit, new_finding},
    loops::{create, in_their_words, update},
    manifest::{Entry, read_manifest},
    runs::{Launch, describe_run, read_call, resume, statuses_of, trigger_events},
    view::{Detail, Surroundings, describe, skill_of},
};

pub const MANIFEST: &str = "tessl.json";
pub const RESULT_FILE: &str = "launch-result.json";
/// The name under which loops and environments keep what only this API shows.
const ANNOTATION: &str = "tessl";

/// The repository that loops work on, which Tessl takes from their project.
#[derive(Clone, Copy)]
pub struct Home<'a> {
    pub repo: Option<&'a str>,
    /// GitHub's events are read as this forge's.
    pub forge: ForgeKind,
}

pub fn project_id(project: ProjectId) -> Uuid {
    derived_id(&format!("project {}", project.0))
}

pub fn workspace_id(org: &str) -> Uuid {
    derived_id(&format!("org {org}"))
}

pub(crate) fn declarations(bytes: &[u8], repo: &str, forge: ForgeKind) -> Result<Vec<Declaration>, Vec<Problem>> {
    let declaration = |Entry { definition, section, annotations }| Declaration {
        definition,
        section: Some(section.into()),
        annotations,
    };
    Ok(read_manifest(bytes, &Home { repo: Some(repo), forge })?.into_iter().map(declaration).collect())
}
