//! A project's secrets. No use case here gives a value back: it goes only into a run's resources, or to the gateway.

use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord, SecretShares},
    definition::{sandbox_variable, variable_name},
    identity::access::{Caller, Denied, KeyScope},
    ids::ProjectId,
    models::variables,
    page::{Counted, Page},
    text::mask,
};
use rondo_store::{
    self as store, Conn, Scope,
    catalog::secrets::{self, SealedSecret},
};

use super::idempotency::{FirstTry, WriteContext, begin_or_replay};
use crate::{App, Result, Wakeup, base::audit, budget::backoffs, loops::needs};

const LONGEST_VALUE: usize = 64 * 1024;

pub async fn create(app: &App, context: &WriteContext, name: &str, value: &str) -> Result<SecretRecord> {
    let caller = &context.caller;
    let mut write = begin_or_replay!(app, context, "secret.create", name);
    let check_name = if variables::is_only_for_models(name) { variable_name } else { sandbox_variable };
    check_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?;
    check_right_to_name(&mut write.tx, caller, name).await?;
    check_value(name, value)?;
    if secrets::find(&mut write.tx, &caller.org, caller.project, &SecretKey::Name(name.to_owned())).await?.is_some() {
        return Err(Denied::invalid("name", format!("the secret `{name}` exists"), "update it instead").into());
    }
    let secret =
        SecretRecord { id: store::ids::next(), name: name.to_owned(), created_at: write.now, updated_at: write.now };
    secrets::save(&mut write.tx, caller, &secret, value).await?;
    needs::review_lacking(&mut write.tx, caller.project, write.now).await?;
    commit(app, write, secret).await
}

pub async fn update(app: &App, context: &WriteContext, key: &SecretKey, value: &str) -> Result<SecretRecord> {
    let caller = &context.caller;
    let mut write = begin_or_replay!(app, context, "secret.update", &format!("{key:?} {value}"));
    let secret = SecretRecord { updated_at: write.now, ..load_to_change(&mut write.tx, caller, key).await?.record() };
    check_value(&secret.name, value)?;
    secrets::save(&mut write.tx, caller, &secret, value).await?;
    commit(app, write, secret).await
}

pub async fn delete(app: &App, context: &WriteContext, key: &SecretKey) -> Result<SecretRecord> {
    let mut write = begin_or_replay!(app, context, "secret.delete", &format!("{key:?}"));
    let secret = load_to_change(&mut write.tx, &context.caller, key).await?;
    let shared_with = secrets::shares(&mut write.tx, secret.id).await?;
    let model_keys = needs::ModelKeys::of_org(app, &mut write.tx, &secret.org).await?;
    secrets::delete(&mut write.tx, secret.id).await?;
    model_keys.report_lost(app, &mut write.tx, &secret.org, write.now).await?;
    for project in [secret.project_id].into_iter().chain(shared_with) {
        needs::review_all(&mut write.tx, project, write.now).await?;
    }
    commit(app, write, secret.record()).await
}

pub async fn find(app: &App, caller: &Caller, key: &SecretKey) -> Result<SecretRecord> {
    caller.needs(KeyScope::Read)?;
    Ok(load(&mut app.read(), caller, key).await?.record())
}

pub async fn list(app: &App, caller: &Caller, page: &Page) -> Result<Counted<SecretRecord>> {
    caller.needs(KeyScope::Read)?;
    Ok(secrets::list(&mut app.read(), &caller.org, caller.project, page).await?)
}

pub async fn shares(app: &App, caller: &Caller, name: &str) -> Result<SecretShares> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let SealedSecret { id, name, project_id, .. } = load(db, caller, &SecretKey::Name(name.to_owned())).await?;
    Ok(SecretShares { name, project_id, shared_with: secrets::shares(db, id).await? })
}

/// Replaces the list of the other projects whose loops may use a secret.
pub async fn share(app: &App, caller: &Caller, name: &str, mut shared_with: Vec<ProjectId>) -> Result<SecretShares> {
    caller.needs(KeyScope::Admin)?;
    let now = app.now();
    let key = SecretKey::Name(name.to_owned());
    let mut tx = app.write(Scope::Installation).await?;
    let SealedSecret { id, name, project_id, .. } = load(&mut tx, caller, &key).await?;
    shared_with.retain(|project| *project != project_id);
    shared_with.sort_by_key(|project| project.0);
    shared_with.dedup();
    for project in &shared_with {
        let org = store::identity::projects::org(&mut tx, *project).await?;
        org.filter(|org| *org == caller.org).ok_or(Denied::NotFound("project"))?;
        if secrets::find(&mut tx, &caller.org, *project, &key).await?.is_some_and(|other| other.id != id) {
            return Err(Denied::Conflict(format!("the project {project} has another secret named `{name}`")).into());
        }
    }
    let before = secrets::shares(&mut tx, id).await?;
    secrets::set_shares(&mut tx, id, &shared_with).await?;
    for project in before.iter().chain(&shared_with) {
        needs::review_all(&mut tx, *project, now).await?;
    }
    audit::record(&mut tx, caller, "secret.share", &name, now).await?;
    app.commit_and_wake(tx).await?;
    Ok(SecretShares { name, project_id, shared_with })
}

/// After a change to a model's key or address, the runs that wait for a working key try again at once.
async fn commit(app: &App, mut write: FirstTry<'_>, secret: SecretRecord) -> Result<SecretRecord> {
    if variables::is_read(&secret.name) {
        backoffs::forget_rejected_keys(&mut write.tx).await?;
    }
    let secret = write.commit(secret.name.clone(), secret).await?;
    app.wake(Wakeup::Runs);
    Ok(secret)
}

async fn load(db: &mut Conn, caller: &Caller, key: &SecretKey) -> Result<SealedSecret> {
    Ok(secrets::find(db, &caller.org, caller.project, key).await?.ok_or(Denied::NotFound("secret"))?)
}

async fn load_to_change(db: &mut Conn, caller: &Caller, key: &SecretKey) -> Result<SealedSecret> {
    let secret = load(db, caller, key).await?;
    check_right_to_name(db, caller, &secret.name).await?;
    caller.needs_to_own(secret.owner == Some(caller.actor), &format!("the secret `{}`", secret.name))?;
    Ok(secret)
}

/// Only an admin may change a model's key or address, which decide who pays for the org's runs and who reads their
/// prompts.
async fn check_right_to_name(db: &mut Conn, caller: &Caller, name: &str) -> Result<()> {
    let is_for_models = match variables::CLOUD_ACCOUNT.contains(&name) {
        true => secrets::for_upstreams(db, caller.project).await?.iter().any(|it| variables::chooses_a_cloud(&it.name)),
        false => variables::is_only_for_models(name),
    };
    Ok(if is_for_models { caller.needs(KeyScope::Admin) } else { Ok(()) }?)
}

fn check_value(name: &str, value: &str) -> Result<(), Denied> {
    if value.len() > LONGEST_VALUE || value.contains('\0') {
        return Err(Denied::invalid("value", "it is over 64 KiB, or holds a NUL", "a variable cannot hold that"));
    }
    match value.trim() {
        "" => Err(Denied::invalid("value", "it is empty", "give a value, or delete the secret")),
        // An upstream has settings such as `1`, which no sandbox sees.
        _ if variables::is_only_for_models(name) => Ok(()),
        _ => mask::check_maskable(value).map_err(|problem| problem.at_key("value").into()),
    }
}
