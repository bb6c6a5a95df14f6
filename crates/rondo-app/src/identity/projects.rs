//! An org's projects, and the limits that all of a project's loops share.

use rondo_core::{
    budget::ProjectLimits,
    identity::{
        Project,
        access::{Caller, Denied, KeyScope},
    },
    ids::ProjectId,
};
use rondo_store as store;
use rondo_store::Scope;

use crate::{App, Result, base::audit};

pub async fn list(app: &App, caller: &Caller) -> Result<Vec<Project>> {
    caller.needs(KeyScope::Admin)?;
    Ok(store::identity::projects::list(&mut app.read(), &caller.org).await?)
}

/// Sets the limits of a project. With no `id`, it makes a new one.
pub async fn save(app: &App, caller: &Caller, id: Option<ProjectId>, limits: ProjectLimits) -> Result<Project> {
    caller.needs(KeyScope::Admin)?;
    let mut tx = app.write(Scope::Installation).await?;
    let id = match id {
        Some(id) => id,
        None => store::identity::projects::insert(&mut tx, &caller.org).await?,
    };
    let project = store::identity::projects::set_limits(&mut tx, &caller.org, id, limits)
        .await?
        .ok_or(Denied::NotFound("project"))?;
    audit::record(&mut tx, caller, "project.save", id, app.now()).await?;
    tx.commit().await?;
    Ok(project)
}
