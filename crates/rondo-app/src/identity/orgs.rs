//! Orgs, and their audit logs.

use rondo_core::{
    identity::{
        AuditEntry,
        access::{Caller, Denied, KeyScope, OPERATORS_ORG, UserRole},
    },
    page::{Listing, Page},
};
use rondo_store as store;
use rondo_store::{Scope, Tx};

use super::{
    keys::{self, Token},
    users,
};
use crate::{App, Result, base::audit};

/// Makes the operator's org unless there is one. `keep` is given its admin's key before that is committed.
pub async fn bootstrap(app: &App, keep: impl FnOnce(&Token) -> anyhow::Result<()>) -> Result<()> {
    let mut tx = app.write(Scope::Installation).await?;
    if let Some(key) = insert(&mut tx, OPERATORS_ORG).await? {
        keep(&key)?;
    }
    Ok(tx.commit().await?)
}

/// Gives the key of the new org's admin.
pub async fn create(app: &App, caller: &Caller, org: &str) -> Result<Token> {
    caller.needs_operator()?;
    keys::check_name(org, "-_")?;
    let mut tx = app.write(Scope::Installation).await?;
    let key = insert(&mut tx, org).await?.ok_or_else(|| Denied::Conflict(format!("the org `{org}` exists")))?;
    audit::record(&mut tx, caller, "org.create", org, app.now()).await?;
    tx.commit().await?;
    Ok(key)
}

pub async fn audit_log(app: &App, caller: &Caller, page: &Page) -> Result<Listing<AuditEntry>> {
    caller.needs(KeyScope::Admin)?;
    Ok(store::identity::audit::list(&mut app.read(), &caller.org, page).await?)
}

/// Makes an org with one project and one admin. Gives nothing if the org exists.
async fn insert(tx: &mut Tx, org: &str) -> Result<Option<Token>> {
    if !store::identity::projects::list(tx, org).await?.is_empty() {
        return Ok(None);
    }
    let project = store::identity::projects::insert(tx, org).await?;
    let admin = users::insert(tx, org, "admin", UserRole::Admin).await?;
    let scopes = vec![KeyScope::Read, KeyScope::Fire, KeyScope::Write, KeyScope::Admin];
    Ok(Some(keys::insert(tx, project, "first", Some(admin.id), scopes).await?.1))
}
