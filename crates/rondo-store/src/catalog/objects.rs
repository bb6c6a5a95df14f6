//! The records of an org's objects. Their bytes are blobs.

use jiff::Timestamp;
use rondo_core::{
    catalog::registry::{Object, ObjectFilter, ObjectState},
    ids::{ActorId, ObjectId},
    page::{Counted, Page},
};

use crate::{
    Conn, Result, Tx,
    db::sql::{containing, sql},
};

pub async fn insert(tx: &mut Tx, org: &str, object: &Object, owner: ActorId) -> Result<()> {
    sql!(
        "INSERT INTO objects (id, org, name, packing, state, expires_at, record, owner)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        object.id,
        org,
        object.name,
        object.packing,
        object.state,
        object.expires_at,
        object,
        owner
    )
    .run(tx)
    .await
}

pub async fn is_owned_by(db: &mut Conn, id: ObjectId, actor: ActorId) -> Result<bool> {
    sql!("SELECT 1 FROM objects WHERE id = $1 AND owner = $2", id, actor).exists(db).await
}

pub async fn update(tx: &mut Tx, object: &Object) -> Result<()> {
    let expires_at = object.expires_at.filter(|_| object.state != ObjectState::Deleted);
    sql!(
        "UPDATE objects SET state = $2, expires_at = $3, record = $4 WHERE id = $1",
        object.id,
        object.state,
        expires_at,
        object
    )
    .run(tx)
    .await
}

/// With no `org`, it finds any org's object.
pub async fn find(db: &mut Conn, org: Option<&str>, id: ObjectId) -> Result<Option<Object>> {
    sql!("SELECT record FROM objects WHERE id = $1 AND org = COALESCE($2, org)", id, org).optional(db).await
}

pub async fn list(db: &mut Conn, org: &str, filter: &ObjectFilter, page: &Page) -> Result<Counted<Object>> {
    sql!(
        r"SELECT record FROM objects WHERE org = $1 AND LOWER(name) LIKE LOWER($2) ESCAPE '\'
           AND (LOWER(name) LIKE LOWER($3) ESCAPE '\' OR id LIKE LOWER($3) ESCAPE '\')
           AND packing = COALESCE($4, packing) AND (state = $5 OR $5 IS NULL AND state <> 'deleted')",
        org,
        containing(filter.name.as_deref()),
        containing(filter.search.as_deref()),
        filter.packing,
        filter.state
    )
    .counted_page(db, page)
    .await
}

/// Lists the next objects whose time has come, and whose bytes are still there.
pub async fn expired(db: &mut Conn, now: Timestamp) -> Result<Vec<Object>> {
    sql!("SELECT record FROM objects WHERE expires_at <= $1 LIMIT 100", now).all(db).await
}
