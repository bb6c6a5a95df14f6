//! A project's environments, connectors, connections and sources, by name.
//!
//! Only an admin may change one this way, because it changes what other people's loops run.

use jiff::Timestamp;
use rondo_core::{
    catalog::{CatalogKind, Entry, credentials},
    definition::{Connection, Connector, Environment, plain_name, source_key},
    identity::access::{Caller, Denied, KeyScope},
    ids::ProjectId,
    problem::Problem,
    text::{self, mask},
};
use rondo_store::{Tx, catalog::entries};
use serde_json::{Map, Value, json};

use super::connections;
use crate::{App, Result, base::audit, loops::needs, resources::linear};

/// The name under which every run gets Rondo's own tools.
const OWN_CONNECTOR: &str = "rondo";
/// The annotation that holds the result of an entry's last test. Saving the entry removes it.
pub(super) const LAST_TEST: &str = "last_test";

/// Replaces an entry's keys, apart from the credentials that `keys` does not mention. Gives the entry as it is shown.
pub async fn save(app: &App, caller: &Caller, kind: CatalogKind, name: &str, keys: Value) -> Result<Value> {
    change(app, caller, kind, name, |_| Ok(keys)).await
}

/// Does what [`save`] does, with the keys that `edit` makes of those that the entry has within the transaction. It is
/// given them without their credentials, or `None` if there is no such entry.
pub async fn change(
    app: &App,
    caller: &Caller,
    kind: CatalogKind,
    name: &str,
    edit: impl FnOnce(Option<Value>) -> Result<Value, Denied>,
) -> Result<Value> {
    caller.needs(KeyScope::Admin)?;
    let now = app.now();
    let mut tx = app.write(caller.project).await?;
    let known = entries::find_to_replace(&mut tx, caller.project, kind, name).await?;
    if known.as_ref().is_some_and(|known| !known.is_open_to(Some(caller.actor))) {
        return Err(Denied::Conflict(format!("the name `{name}` is taken")).into());
    }
    let mut keys = edit(known.as_ref().map(|known| credentials::hidden(kind, &known.keys)))?;
    let mut entry = match known {
        Some(known) => known,
        None => new_entry(&mut tx, caller, kind, name, now).await?,
    };
    entry.annotations.shift_remove(LAST_TEST);
    for (name, value) in keys["secret_variables"].as_object().into_iter().flatten() {
        let refusal =
            |problem: Problem| Denied::from(problem.at_key(format!("secret_variables.{}", text::one_line(name, 100))));
        value.as_str().map(mask::check_maskable).transpose().map_err(refusal)?;
        entry.mark_variable_as_secret(name);
    }
    linear::drop_spent_tokens(&entry, &mut keys);
    entry.keys = credentials::after_edit(kind, &entry.keys, keys).map_err(Denied::from)?;
    check_and_save(&mut tx, caller, kind, &mut entry, now).await?;
    if kind == CatalogKind::Connection {
        connections::after_save(&mut tx, caller.project).await?;
    }
    app.commit_and_wake(tx).await?;
    Ok(shown(caller.project, kind, entry))
}

pub async fn delete(app: &App, caller: &Caller, kind: CatalogKind, name: &str) -> Result<()> {
    caller.needs(KeyScope::Admin)?;
    let now = app.now();
    let mut tx = app.write(caller.project).await?;
    let entry =
        entries::find_to_replace(&mut tx, caller.project, kind, name).await?.ok_or(Denied::NotFound(kind.word()))?;
    remove(&mut tx, caller, kind, &entry, now).await?;
    if kind == CatalogKind::Connection {
        connections::after_delete(&mut tx, caller.project, &entry, now).await?;
    }
    app.commit_and_wake(tx).await
}

/// Lists the entries that the caller may see, as they are shown.
pub async fn list(app: &App, caller: &Caller, kind: CatalogKind) -> Result<Vec<Value>> {
    Ok(visible(app, caller, kind).await?.into_iter().map(|entry| shown(caller.project, kind, entry)).collect())
}

pub async fn find(app: &App, caller: &Caller, kind: CatalogKind, name: &str) -> Result<Value> {
    caller.needs(KeyScope::Read)?;
    let found = entries::find(&mut app.read(), caller.project, kind, name).await?.map(|stored| stored.entry);
    let entry = found.filter(|entry| entry.is_open_to(Some(caller.actor))).ok_or(Denied::NotFound(kind.word()))?;
    Ok(shown(caller.project, kind, entry))
}

pub(super) async fn visible(app: &App, caller: &Caller, kind: CatalogKind) -> Result<Vec<Entry>> {
    caller.needs(KeyScope::Read)?;
    let all = entries::list(&mut app.read(), caller.project, kind).await?.into_iter().map(|stored| stored.entry);
    Ok(all.filter(|entry| entry.is_open_to(Some(caller.actor))).collect())
}

pub(super) async fn new_entry(
    tx: &mut Tx,
    caller: &Caller,
    kind: CatalogKind,
    name: &str,
    now: Timestamp,
) -> Result<Entry> {
    Ok(Entry {
        id: rondo_store::ids::next(),
        number: entries::next_number(tx, caller.project, kind).await?,
        name: name.to_owned(),
        keys: json!({}),
        owner: caller.actor,
        is_private: false,
        annotations: Map::new(),
        created_at: now,
        updated_at: now,
    })
}

pub(super) async fn check_and_save(
    tx: &mut Tx,
    caller: &Caller,
    kind: CatalogKind,
    entry: &mut Entry,
    now: Timestamp,
) -> Result<()> {
    check(kind, &entry.name, &entry.keys).map_err(Denied::Invalid)?;
    entry.updated_at = now;
    entries::save(tx, caller.project, kind, entry, caller.is_operator()).await?;
    match kind {
        // A connection that is saved again may serve fewer repositories.
        CatalogKind::Connection => needs::review_all(tx, caller.project, now).await?,
        _ => needs::review_lacking(tx, caller.project, now).await?,
    }
    audit::record(tx, caller, &format!("{kind}.save"), &entry.name, now).await
}

pub(super) async fn remove(
    tx: &mut Tx,
    caller: &Caller,
    kind: CatalogKind,
    entry: &Entry,
    now: Timestamp,
) -> Result<()> {
    entries::delete(tx, caller.project, kind, &entry.name).await?;
    needs::review_all(tx, caller.project, now).await?;
    audit::record(tx, caller, &format!("{kind}.delete"), &entry.name, now).await
}

fn check(kind: CatalogKind, name: &str, keys: &Value) -> Result<(), Vec<Problem>> {
    plain_name(name).map_err(|problem| vec![problem.at_key("name")])?;
    match kind {
        CatalogKind::Environment => Environment::from_json(keys).map(drop),
        CatalogKind::Connector if name.eq_ignore_ascii_case(OWN_CONNECTOR) => {
            Err(vec![Problem::new("Rondo's own tools have this name", "choose another").at_key("name")])
        }
        CatalogKind::Connector => Connector::from_json(keys).map(drop),
        CatalogKind::Connection => Connection::from_json(keys).map(drop),
        CatalogKind::Source => source_key(keys).map(drop),
    }
}

/// Gives an entry's keys without its credentials. `webhook_url` lacks the server's own address.
pub(super) fn shown(project: ProjectId, kind: CatalogKind, Entry { name, number, keys, .. }: Entry) -> Value {
    let connection = Connection::from_stored(&keys).ok().filter(|_| kind == CatalogKind::Connection);
    let mut keys = credentials::hidden(kind, &keys);
    if kind == CatalogKind::Source || connection.is_some_and(|connection| connection.hook_key().is_some()) {
        keys["webhook_url"] = format!("/hooks/{project}/{kind}s/{name}").into();
    }
    if kind == CatalogKind::Connection {
        keys["number"] = number.into();
    }
    keys["name"] = name.into();
    keys
}
