//! Roles, which are saved ways to run an agent. Only an admin may change one, because that changes what other people's
//! loops run.

use std::collections::BTreeMap;

use rondo_core::definition::Agent;
use rondo_core::{
    definition::{Definition, check_role, role_name},
    identity::access::{Caller, Denied, KeyScope},
    ids::ProjectId,
    problem::Problem,
};
use rondo_store as store;
use rondo_store::Conn;
use serde_json::Value;

use crate::{App, Result, base::audit, loops::needs};

pub async fn save(app: &App, caller: &Caller, name: &str, keys: &Value) -> Result<()> {
    change(app, caller, name, |_| Ok(keys.clone())).await
}

/// Saves the keys that `edit` makes of those that the role has within the transaction, if it exists.
pub async fn change(
    app: &App,
    caller: &Caller,
    name: &str,
    edit: impl FnOnce(Option<Value>) -> Result<Value, Denied>,
) -> Result<()> {
    caller.needs(KeyScope::Admin)?;
    role_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?;
    let mut tx = app.write(caller.project).await?;
    let keys = edit(store::catalog::roles::find(&mut tx, caller.project, name).await?)?;
    check_role(&keys).map_err(Denied::Invalid)?;
    if let Some(problem) = missing_agent(&mut tx, caller, &keys).await? {
        return Err(Denied::from(problem).into());
    }
    store::catalog::roles::save(&mut tx, caller.project, name, &keys).await?;
    needs::review_all(&mut tx, caller.project, app.now()).await?;
    audit::record(&mut tx, caller, "role.save", name, app.now()).await?;
    Ok(tx.commit().await?)
}

pub async fn delete(app: &App, caller: &Caller, name: &str) -> Result<()> {
    caller.needs(KeyScope::Admin)?;
    let mut tx = app.write(caller.project).await?;
    if !store::catalog::roles::delete(&mut tx, caller.project, name).await? {
        return Err(Denied::NotFound("role").into());
    }
    needs::review_all(&mut tx, caller.project, app.now()).await?;
    audit::record(&mut tx, caller, "role.delete", name, app.now()).await?;
    Ok(tx.commit().await?)
}

pub async fn list(app: &App, caller: &Caller) -> Result<BTreeMap<String, Value>> {
    caller.needs(KeyScope::Read)?;
    Ok(store::catalog::roles::list(&mut app.read(), caller.project).await?.into_iter().collect())
}

/// Lists only the names, and checks no right, since whoever may make a loop may learn whether a role exists.
pub async fn names(app: &App, project: ProjectId) -> Result<Vec<String>> {
    Ok(store::catalog::roles::list(&mut app.read(), project).await?.into_iter().map(|(name, _)| name).collect())
}

/// Says so if a role names an agent that the caller's org has not registered.
pub(super) async fn missing_agent(db: &mut Conn, caller: &Caller, keys: &Value) -> Result<Option<Problem>> {
    let Some(agent) = Definition::salvage(keys.clone()).agent.program else { return Ok(None) };
    let Agent::Registered { name, version } = &agent else { return Ok(None) };
    let found = store::catalog::agents::newest(db, &caller.org, name, version.as_deref()).await?;
    let remedy = "register it first, or use `claude` or `codex`";
    Ok(found.is_none().then(|| Problem::new(format!("there is no agent `{agent}`"), remedy).at_key("agent")))
}
