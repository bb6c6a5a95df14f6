//! Roles, which are saved ways to run an agent.

use std::collections::BTreeMap;

use rondo_core::{
    definition::{check_role, role_name},
    identity::access::{Caller, Denied, KeyScope},
    ids::ProjectId,
};
use rondo_store as store;
use serde_json::Value;

use crate::{App, Result, base::audit, loops::needs};

/// Only an admin may save one, because it changes what other people's loops run.
pub async fn save(app: &App, caller: &Caller, name: &str, keys: &Value) -> Result<()> {
    caller.needs(KeyScope::Admin)?;
    role_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?;
    check_role(keys).map_err(Denied::Invalid)?;
    let mut tx = app.write(caller.project).await?;
    store::catalog::roles::save(&mut tx, caller.project, name, keys).await?;
    needs::review_all(&mut tx, caller.project, app.now()).await?;
    audit::record(&mut tx, caller, "role.save", name, app.now()).await?;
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
