//! An org's secrets. No use case here gives a value back: it goes only into a run's resources, or to the gateway.

use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord},
    definition::variable_name,
    identity::access::{Caller, Denied, KeyScope},
    models::variables,
    page::{Counted, Page},
};
use rondo_store::{Conn, catalog::secrets};
use uuid::Uuid;

use super::idempotency::{FirstTry, WriteContext, begin_or_replay};
use crate::{App, Result, Wakeup, budget::backoffs};

const LONGEST_VALUE: usize = 64 * 1024;

pub async fn create(app: &App, context: &WriteContext, name: &str, value: &str) -> Result<SecretRecord> {
    let caller = &context.caller;
    let mut write = begin_or_replay!(app, context, "secret.create", name);
    variable_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?;
    authorise(&mut write.tx, caller, name).await?;
    check_value(value)?;
    if secrets::find(&mut write.tx, &caller.org, &SecretKey::Name(name.to_owned())).await?.is_some() {
        return Err(Denied::invalid("name", format!("the secret `{name}` exists"), "update it instead").into());
    }
    let secret =
        SecretRecord { id: Uuid::now_v7().into(), name: name.to_owned(), created_at: write.now, updated_at: write.now };
    secrets::save(&mut write.tx, &caller.org, &secret, value, caller.is_operator()).await?;
    commit(app, write, secret).await
}

pub async fn update(app: &App, context: &WriteContext, key: &SecretKey, value: &str) -> Result<SecretRecord> {
    let caller = &context.caller;
    let mut write = begin_or_replay!(app, context, "secret.update", &format!("{key:?} {value}"));
    let secret = SecretRecord { updated_at: write.now, ..load(&mut write.tx, caller, key).await? };
    authorise(&mut write.tx, caller, &secret.name).await?;
    check_value(value)?;
    secrets::save(&mut write.tx, &caller.org, &secret, value, caller.is_operator()).await?;
    commit(app, write, secret).await
}

pub async fn delete(app: &App, context: &WriteContext, key: &SecretKey) -> Result<SecretRecord> {
    let mut write = begin_or_replay!(app, context, "secret.delete", &format!("{key:?}"));
    let secret = load(&mut write.tx, &context.caller, key).await?;
    authorise(&mut write.tx, &context.caller, &secret.name).await?;
    secrets::delete(&mut write.tx, secret.id).await?;
    commit(app, write, secret).await
}

pub async fn find(app: &App, caller: &Caller, key: &SecretKey) -> Result<SecretRecord> {
    caller.needs(KeyScope::Read)?;
    load(&mut app.read(), caller, key).await
}

pub async fn list(app: &App, caller: &Caller, page: &Page) -> Result<Counted<SecretRecord>> {
    caller.needs(KeyScope::Read)?;
    Ok(secrets::list(&mut app.read(), &caller.org, page).await?)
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

async fn load(db: &mut Conn, caller: &Caller, key: &SecretKey) -> Result<SecretRecord> {
    Ok(secrets::find(db, &caller.org, key).await?.ok_or(Denied::NotFound("secret"))?)
}

/// Only an admin may change a model's key or address, which decide who pays for the org's runs and who reads their
/// prompts.
async fn authorise(db: &mut Conn, caller: &Caller, name: &str) -> Result<()> {
    let is_for_models = match variables::CLOUD_ACCOUNT.contains(&name) {
        true => secrets::names(db, &caller.org).await?.iter().any(|name| variables::chooses_a_cloud(name)),
        false => variables::is_only_for_models(name),
    };
    Ok(if is_for_models { caller.needs(KeyScope::Admin) } else { Ok(()) }?)
}

fn check_value(value: &str) -> Result<(), Denied> {
    match value.len() > LONGEST_VALUE || value.contains('\0') {
        true => Err(Denied::invalid("value", "it is over 64 KiB, or holds a NUL", "a variable cannot hold that")),
        false => Ok(()),
    }
}
