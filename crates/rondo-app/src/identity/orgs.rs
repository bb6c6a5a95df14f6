//! Orgs, and their audit logs.

use jiff::Timestamp;
use rondo_core::{
    budget::Allowance,
    identity::{
        AuditEntry, Org, OrgUsage,
        access::{Caller, Denied, KeyScope, OPERATORS_ORG, UserRole},
    },
    page::{Listing, Page},
};
use rondo_store as store;
use rondo_store::{Scope, Tx, ledger::tallies};

use super::{
    keys::{self, Token},
    users,
};
use crate::{
    App, Result,
    base::audit,
    loops::{needs::ModelKeys, status, unfinished},
};

/// Makes the operator's org unless there is one. `keep` is given its admin's key before that is committed.
pub async fn bootstrap(app: &App, keep: impl FnOnce(&Token) -> anyhow::Result<()>) -> Result<()> {
    let mut tx = app.write(Scope::Installation).await?;
    if let Some(key) = insert(&mut tx, OPERATORS_ORG, app.now()).await? {
        keep(&key)?;
    }
    Ok(tx.commit().await?)
}

/// Gives the key of the new org's admin.
pub async fn create(app: &App, caller: &Caller, org: &str) -> Result<Token> {
    caller.needs_operator()?;
    keys::check_name(org, "-_")?;
    let mut tx = app.write(Scope::Installation).await?;
    let key =
        insert(&mut tx, org, app.now()).await?.ok_or_else(|| Denied::Conflict(format!("the org `{org}` exists")))?;
    audit::record(&mut tx, caller, "org.create", org, app.now()).await?;
    tx.commit().await?;
    Ok(key)
}

pub async fn list(app: &App, caller: &Caller) -> Result<Vec<OrgUsage>> {
    caller.needs_operator()?;
    let mut all = Vec::new();
    for org in store::identity::orgs::list(&mut app.read()).await? {
        all.push(with_usage(app, org).await?);
    }
    Ok(all)
}

/// Changes what is given. A suspension ends the org's runs, which keep their work. Its loops go on once it is lifted.
pub async fn update(
    app: &App,
    caller: &Caller,
    name: &str,
    allowance: Option<Allowance>,
    is_suspended: Option<bool>,
) -> Result<OrgUsage> {
    caller.needs_operator()?;
    if name == OPERATORS_ORG {
        return Err(Denied::Conflict(
            "the operator's own org has no allowance and cannot be suspended; limit its projects instead".into(),
        )
        .into());
    }
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let model_keys = ModelKeys::of_org(app, &mut tx, name).await?;
    let org =
        store::identity::orgs::update(&mut tx, name, allowance, is_suspended).await?.ok_or(Denied::NotFound("org"))?;
    model_keys.report_lost(app, &mut tx, name, now).await?;
    if org.is_suspended {
        for mut loop_ in store::loops::with_unfinished_runs(&mut tx, name).await? {
            unfinished::cancel(&mut tx, &mut loop_, None, "the operator has suspended the org", now).await?;
            status::update(&mut tx, &mut loop_, now).await?;
        }
    }
    audit::record(&mut tx, caller, "org.update", name, now).await?;
    app.commit_and_wake(tx).await?;
    with_usage(app, org).await
}

async fn with_usage(app: &App, org: Org) -> Result<OrgUsage> {
    let used = tallies::spent(&mut app.read(), &tallies::allowance_day(&org.name, app.now())).await?;
    Ok(OrgUsage { org, usd_today: used.usd, tokens_today: used.tokens })
}

pub async fn audit_log(app: &App, caller: &Caller, page: &Page) -> Result<Listing<AuditEntry>> {
    caller.needs(KeyScope::Admin)?;
    Ok(store::identity::audit::list(&mut app.read(), &caller.org, page).await?)
}

/// Makes an org with one project and one admin. Gives nothing if the org exists.
async fn insert(tx: &mut Tx, org: &str, now: Timestamp) -> Result<Option<Token>> {
    if !store::identity::orgs::insert(tx, org).await? {
        return Ok(None);
    }
    let project = store::identity::projects::insert(tx, org).await?;
    let admin = users::insert(tx, org, "admin", UserRole::Admin).await?;
    let scopes = vec![KeyScope::Read, KeyScope::Fire, KeyScope::Write, KeyScope::Admin];
    Ok(Some(keys::insert(tx, project, "first", Some(admin.id), scopes, now).await?.1))
}
