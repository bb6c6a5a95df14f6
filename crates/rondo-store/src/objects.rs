//! The records of an org's objects. Their bytes are files, which a caller removes once a record has let go of them.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    ids::ObjectId,
    registry::{Content, Object, ObjectState, Packing},
};
use sqlx::AnyConnection;
use uuid::Uuid;

use crate::{
    Counted, Page, Store, Writing,
    columns::{Columns, containing},
    replays::once,
};

pub struct NewObject {
    pub name: String,
    pub packing: Packing,
    pub metadata: Option<BTreeMap<String, String>>,
    pub lifetime: Option<SignedDuration>,
}

/// With no `state`, deleted objects are left out.
#[derive(Debug, Default)]
pub struct ObjectFilter {
    pub name: Option<String>,
    pub search: Option<String>,
    pub packing: Option<Packing>,
    pub state: Option<ObjectState>,
}

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Upload,
    Download,
}

impl Store {
    pub async fn create_object(&self, writing: &Writing, new: NewObject) -> Result<Object> {
        let NewObject { name, packing, metadata, lifetime } = new;
        let created_at = writing.now;
        let mut fresh = once!(self, writing, "object.create", &name);
        let too_long = |_| Denied::invalid("ttl_ms", "it ends after the year 9999", "leave it out");
        let expires_at = lifetime.map(|lifetime| created_at.checked_add(lifetime)).transpose().map_err(too_long)?;
        let id = Uuid::now_v7().into();
        let state = ObjectState::Uploading;
        let object = Object { id, name, packing, state, metadata, content: None, created_at, expires_at };
        object.check().map_err(Denied::from)?;
        sqlx::query("INSERT INTO objects (id, org, name, packing, state, record) VALUES ($1, $2, $3, $4, '', '')")
            .bind(id.to_string())
            .bind(&writing.caller.org)
            .bind(&object.name)
            .bind(packing.to_string())
            .execute(&mut *fresh.tx)
            .await?;
        save(&mut fresh.tx, &object).await?;
        fresh.commit(id, object).await
    }

    /// Gives the content that it replaces.
    pub async fn fill_object(&self, id: ObjectId, content: Content, now: Timestamp) -> Result<Option<Content>> {
        let mut tx = self.write().await?;
        let mut object = still_uploading(load(&mut tx, None, id, now).await?)?;
        let replaced = object.content.replace(content);
        save(&mut tx, &object).await?;
        tx.commit().await?;
        Ok(replaced)
    }

    pub async fn complete_object(&self, writing: &Writing, id: ObjectId) -> Result<Object> {
        let mut fresh = once!(self, writing, "object.complete", &id.to_string());
        let object = still_uploading(load(&mut fresh.tx, Some(&writing.caller.org), id, writing.now).await?)?;
        if object.content.is_none() {
            bail!(Denied::Conflict("nothing has been uploaded to the object".into()));
        }
        let object = Object { state: ObjectState::ReadOnly, ..object };
        save(&mut fresh.tx, &object).await?;
        fresh.commit(id, object).await
    }

    /// The record stays, and says that it was deleted.
    pub async fn delete_object(&self, writing: &Writing, id: ObjectId) -> Result<Object> {
        let mut fresh = once!(self, writing, "object.delete", &id.to_string());
        let object = load(&mut fresh.tx, Some(&writing.caller.org), id, writing.now).await?;
        let object = Object { state: ObjectState::Deleted, ..object };
        save(&mut fresh.tx, &object).await?;
        fresh.commit(id, object).await
    }

    /// The next objects whose time has come. They count as deleted already, so their bytes can go.
    pub async fn expired_objects(&self, now: Timestamp) -> Result<Vec<Object>> {
        let due = sqlx::query("SELECT record FROM objects WHERE expires_at <= $1 LIMIT 100").bind(now.as_millisecond());
        due.fetch_all(&self.reader).await?.iter().map(|row| row.json("record")).collect()
    }

    /// For an expired object whose bytes are gone.
    pub async fn record_expiry(&self, id: ObjectId, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let object = load(&mut tx, None, id, now).await?;
        save(&mut tx, &object).await?;
        Ok(tx.commit().await?)
    }

    pub async fn find_object(&self, caller: &Caller, id: ObjectId, now: Timestamp) -> Result<Object> {
        caller.needs(KeyScope::Read)?;
        load(&mut *self.reader.acquire().await?, Some(&caller.org), id, now).await
    }

    pub async fn objects(
        &self,
        caller: &Caller,
        filter: &ObjectFilter,
        page: &Page,
        now: Timestamp,
    ) -> Result<Counted<Object>> {
        caller.needs(KeyScope::Read)?;
        let rows = r"objects WHERE org = $1 AND LOWER(name) LIKE LOWER($2) ESCAPE '\'
            AND (LOWER(name) LIKE LOWER($3) ESCAPE '\' OR id LIKE LOWER($3) ESCAPE '\')
            AND ($4 = '' OR packing = $4) AND ($5 = '' AND state <> 'deleted' OR state = $5)";
        let packing = filter.packing.map(|packing| packing.to_string()).unwrap_or_default();
        let state = filter.state.map(|state| state.to_string()).unwrap_or_default();
        let values = [caller.org.clone(), containing(&filter.name), containing(&filter.search), packing, state];
        page.fetch_counted(rows, &values, &self.reader, |row| Ok(row.json::<Object>("record")?.as_of(now))).await
    }

    /// A token that allows one kind of transfer of one object, with no key, until `expires_at`.
    pub fn sign_transfer(&self, id: ObjectId, transfer: Transfer, expires_at: Timestamp) -> Result<String> {
        self.cipher.seal(&format!("{transfer:?} {id}"), &expires_at)
    }

    pub async fn signed_object(&self, id: ObjectId, transfer: Transfer, token: &str, now: Timestamp) -> Result<Object> {
        match self.cipher.open::<Timestamp>(&format!("{transfer:?} {id}"), token) {
            Ok(expires_at) if now < expires_at => {}
            Ok(_) => bail!(Denied::Forbidden("the URL has expired".into())),
            Err(_) => bail!(Denied::Forbidden("the URL's signature is wrong".into())),
        }
        let object = load(&mut *self.reader.acquire().await?, None, id, now).await?;
        Ok(if matches!(transfer, Transfer::Upload) { still_uploading(object)? } else { object })
    }
}

/// With no `org`, any org's.
pub(crate) async fn load(db: &mut AnyConnection, org: Option<&str>, id: ObjectId, now: Timestamp) -> Result<Object> {
    let query = sqlx::query("SELECT record FROM objects WHERE id = $1 AND org = COALESCE($2, org)");
    let row = query.bind(id.to_string()).bind(org.map(str::to_owned)).fetch_optional(db).await?;
    Ok(row.ok_or(Denied::NotFound("object"))?.json::<Object>("record")?.as_of(now))
}

fn still_uploading(object: Object) -> Result<Object, Denied> {
    match object.state {
        ObjectState::Uploading => Ok(object),
        ObjectState::ReadOnly => Err(Denied::Conflict("the object is already complete".into())),
        ObjectState::Deleted => Err(Denied::Conflict("the object has been deleted".into())),
    }
}

async fn save(db: &mut AnyConnection, object: &Object) -> Result<()> {
    let expires_at = object.expires_at.filter(|_| object.state != ObjectState::Deleted);
    sqlx::query("UPDATE objects SET state = $2, expires_at = $3, record = $4 WHERE id = $1")
        .bind(object.id.to_string())
        .bind(object.state.to_string())
        .bind(expires_at.map(|time| time.as_millisecond()))
        .bind(serde_json::to_string(object)?)
        .execute(db)
        .await?;
    Ok(())
}
