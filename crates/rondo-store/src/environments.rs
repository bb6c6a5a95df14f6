//! Environments by their ids, as the compatible APIs have them.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    catalog::{Directory, Entry},
    definition::{Connection, slug},
    ids::EntryId,
};
use sqlx::AnyConnection;

use crate::{Shelf, Store, catalog};

impl Store {
    /// For the server's own use: it checks no rights.
    pub async fn directory(&self, caller: &Caller) -> Result<Directory> {
        let db = &mut *self.reader.acquire().await?;
        let project = caller.project;
        let forge = |entry: Entry| match Connection::from_json(&entry.keys) {
            Ok(Connection::Forge(forge)) => Some((entry.number, forge)),
            _ => None,
        };
        let forges = self.entries(db, project, Shelf::Connection, None).await?.into_iter().filter_map(forge).collect();
        Ok(Directory { forges, environments: self.entries(db, project, Shelf::Environment, None).await? })
    }

    /// Those that the caller may see, newest first.
    pub async fn environments(&self, caller: &Caller) -> Result<Vec<Entry>> {
        caller.needs(KeyScope::Read)?;
        let mut all =
            self.entries(&mut *self.reader.acquire().await?, caller.project, Shelf::Environment, None).await?;
        all.retain(|entry| entry.is_open_to(Some(caller.actor)));
        all.sort_by_key(|entry| std::cmp::Reverse(entry.number));
        Ok(all)
    }

    pub async fn environment(&self, caller: &Caller, id: EntryId) -> Result<Entry> {
        Ok(self
            .environments(caller)
            .await?
            .into_iter()
            .find(|entry| entry.id == id)
            .ok_or(Denied::NotFound("environment"))?)
    }

    /// Only an admin may choose the name, since a loop may be waiting for it. With none, it is made from the label.
    pub async fn add_environment(
        &self,
        caller: &Caller,
        name: Option<&str>,
        fill: impl FnOnce(&mut Entry) -> Result<(), Denied>,
        now: Timestamp,
    ) -> Result<Entry> {
        caller.needs(if name.is_some() { KeyScope::Admin } else { KeyScope::Write })?;
        let mut tx = self.write().await?;
        let mut entry = catalog::new_entry(&mut tx, caller, Shelf::Environment, name.unwrap_or_default(), now).await?;
        fill(&mut entry)?;
        if name.is_none() {
            entry.name =
                format!("{}-{}", slug(entry.label()).chars().take(48).collect::<String>(), &entry.id.to_string()[28..]);
        }
        if !self.entries(&mut tx, caller.project, Shelf::Environment, Some(&entry.name)).await?.is_empty() {
            bail!(Denied::Conflict(format!("the environment `{}` exists", entry.name)));
        }
        self.save_entry(&mut tx, caller, Shelf::Environment, &mut entry, now).await?;
        tx.commit().await?;
        Ok(entry)
    }

    pub async fn edit_environment(
        &self,
        caller: &Caller,
        id: EntryId,
        change: impl FnOnce(&mut Entry) -> Result<(), Denied>,
        now: Timestamp,
    ) -> Result<Entry> {
        let mut tx = self.write().await?;
        let mut entry = self.changeable(&mut tx, caller, id).await?;
        change(&mut entry)?;
        if !entry.is_open_to(Some(caller.actor)) {
            bail!(Denied::Forbidden("only its owner may make the environment private".into()));
        }
        self.save_entry(&mut tx, caller, Shelf::Environment, &mut entry, now).await?;
        tx.commit().await?;
        Ok(entry)
    }

    pub async fn remove_environment(&self, caller: &Caller, id: EntryId, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let entry = self.changeable(&mut tx, caller, id).await?;
        catalog::remove(&mut tx, caller, Shelf::Environment, &entry, now).await?;
        Ok(tx.commit().await?)
    }

    async fn changeable(&self, db: &mut AnyConnection, caller: &Caller, id: EntryId) -> Result<Entry> {
        caller.needs(KeyScope::Write)?;
        let all = self.entries(db, caller.project, Shelf::Environment, None).await?;
        let entry = all.into_iter().find(|entry| entry.id == id).ok_or(Denied::NotFound("environment"))?;
        entry.may_be_changed_by(caller)?;
        Ok(entry)
    }
}
