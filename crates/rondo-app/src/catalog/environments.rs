//! Environments by their ids, as the compatible APIs have them. This way a member may make and change their own.

use rondo_core::{
    catalog::{CatalogKind, Directory, Entry},
    definition::{Connection, slug},
    identity::access::{Caller, Denied, KeyScope},
    ids::EntryId,
};
use rondo_store::{
    Conn,
    catalog::entries::{self as rows, StoredEntry},
};

use super::entries;
use crate::{App, Result};

const KIND: CatalogKind = CatalogKind::Environment;

/// Gives what an adapter needs to translate another product's ids. It checks no rights, so it must not be shown.
pub async fn directory(app: &App, caller: &Caller) -> Result<Directory> {
    let db = &mut app.read();
    let forge = |StoredEntry { entry, .. }| match Connection::from_stored(&entry.keys) {
        Ok(Connection::Forge(forge)) => Some((entry.number, forge)),
        _ => None,
    };
    let forges = rows::list(db, caller.project, CatalogKind::Connection).await?.into_iter().filter_map(forge).collect();
    let environments = rows::list(db, caller.project, KIND).await?.into_iter().map(|stored| stored.entry).collect();
    Ok(Directory { forges, environments })
}

/// Lists the environments that the caller may see, newest first.
pub async fn list(app: &App, caller: &Caller) -> Result<Vec<Entry>> {
    let mut all = entries::visible(app, caller, KIND).await?;
    all.sort_by_key(|entry| std::cmp::Reverse(entry.number));
    Ok(all)
}

pub async fn find(app: &App, caller: &Caller, id: EntryId) -> Result<Entry> {
    Ok(list(app, caller).await?.into_iter().find(|entry| entry.id == id).ok_or(Denied::NotFound("environment"))?)
}

/// Only an admin may choose the name, since a loop may be waiting for it. With none, it is made from the label.
pub async fn create(
    app: &App,
    caller: &Caller,
    name: Option<&str>,
    fill: impl FnOnce(&mut Entry) -> Result<(), Denied>,
) -> Result<Entry> {
    caller.needs(if name.is_some() { KeyScope::Admin } else { KeyScope::Write })?;
    let now = app.now();
    let mut tx = app.write(caller.project).await?;
    let mut entry = entries::new_entry(&mut tx, caller, KIND, name.unwrap_or_default(), now).await?;
    fill(&mut entry)?;
    if name.is_none() {
        entry.name = format!("{:.48}-{}", slug(entry.label()), &entry.id.to_string()[28..]);
    }
    if rows::find(&mut tx, caller.project, KIND, &entry.name).await?.is_some() {
        return Err(Denied::Conflict(format!("the environment `{}` exists", entry.name)).into());
    }
    entries::check_and_save(&mut tx, caller, KIND, &mut entry, now).await?;
    tx.commit().await?;
    Ok(entry)
}

pub async fn edit(
    app: &App,
    caller: &Caller,
    id: EntryId,
    change: impl FnOnce(&mut Entry) -> Result<(), Denied>,
) -> Result<Entry> {
    let mut tx = app.write(caller.project).await?;
    let mut entry = authorise(&mut tx, caller, id).await?;
    change(&mut entry)?;
    if !entry.is_open_to(Some(caller.actor)) {
        return Err(Denied::Forbidden("only its owner may make the environment private".into()).into());
    }
    entries::check_and_save(&mut tx, caller, KIND, &mut entry, app.now()).await?;
    tx.commit().await?;
    Ok(entry)
}

pub async fn delete(app: &App, caller: &Caller, id: EntryId) -> Result<()> {
    let mut tx = app.write(caller.project).await?;
    let entry = authorise(&mut tx, caller, id).await?;
    entries::remove(&mut tx, caller, KIND, &entry, app.now()).await?;
    Ok(tx.commit().await?)
}

async fn authorise(db: &mut Conn, caller: &Caller, id: EntryId) -> Result<Entry> {
    caller.needs(KeyScope::Write)?;
    let mut all = rows::list(db, caller.project, KIND).await?.into_iter().map(|stored| stored.entry);
    let entry = all.find(|entry| entry.id == id).ok_or(Denied::NotFound("environment"))?;
    entry.may_be_changed_by(caller)?;
    Ok(entry)
}
