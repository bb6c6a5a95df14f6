//! API keys. Only a key's hash is stored.

use jiff::Timestamp;
use rondo_core::{
    identity::{
        ApiKey,
        access::{KeyScope, UserRole},
    },
    ids::{ActorId, ProjectId},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
};

/// A key opens something while it is not revoked, its org is not suspended, and its user, if it has one, is active.
const USABLE_KEYS: &str = "
    SELECT api_keys.id AS key_id, api_keys.name AS key_name, project_id, projects.org, scopes, user_id,
           users.name AS user_name, role, last_used_at
    FROM api_keys JOIN projects ON projects.id = project_id LEFT JOIN users ON users.id = user_id
    WHERE revoked_at IS NULL AND COALESCE(users.status, 'active') = 'active'
      AND NOT EXISTS (SELECT 1 FROM orgs WHERE orgs.name = projects.org AND is_suspended = 1)";

from_row!(ApiKey { id, name, project_id, user_id, scopes, prefix, created_at, last_used_at, revoked_at });

from_row! {
    /// A usable key and its user. A service's key has no user.
    pub struct KeyHolder {
        pub key_id: ActorId,
        pub key_name: String,
        pub project_id: ProjectId,
        pub org: String,
        pub scopes: Vec<KeyScope>,
        pub user_id: Option<ActorId>,
        pub user_name: Option<String>,
        pub role: Option<UserRole>,
        pub last_used_at: Option<Timestamp>,
    }
}

pub async fn insert(tx: &mut Tx, key: &ApiKey, hash: &str) -> Result<()> {
    sql!(
        "INSERT INTO api_keys (id, project_id, user_id, name, hash, scopes, has_admin_scope, prefix, created_at)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        key.id,
        key.project_id,
        key.user_id,
        key.name,
        hash,
        key.scopes,
        key.scopes.contains(&KeyScope::Admin),
        key.prefix,
        key.created_at
    )
    .run(tx)
    .await
}

pub async fn list(db: &mut Conn, org: &str, page: &Page) -> Result<Listing<ApiKey>> {
    sql!("SELECT * FROM api_keys WHERE project_id IN (SELECT id FROM projects WHERE org = $1)", org)
        .page(db, "id", page)
        .await
}

/// A key that is revoked already keeps its earlier time.
pub async fn revoke(tx: &mut Tx, org: &str, id: ActorId, now: Timestamp) -> Result<Option<ApiKey>> {
    sql!(
        "UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $3)
          WHERE id = $1 AND project_id IN (SELECT id FROM projects WHERE org = $2) RETURNING *",
        id,
        org,
        now
    )
    .optional(tx)
    .await
}

pub async fn record_use(store: &Store, key: ActorId, now: Timestamp) -> Result<()> {
    sql!("UPDATE api_keys SET last_used_at = $2 WHERE id = $1", key, now).run_alone(store).await
}

pub async fn holder_by_hash(db: &mut Conn, hash: &str) -> Result<Option<KeyHolder>> {
    sql!(format!("{USABLE_KEYS} AND hash = $1"), hash).optional(db).await
}

pub async fn holder(db: &mut Conn, key: ActorId) -> Result<Option<KeyHolder>> {
    sql!(format!("{USABLE_KEYS} AND api_keys.id = $1"), key).optional(db).await
}

pub async fn holders_with_admin_scope(db: &mut Conn, org: &str) -> Result<Vec<KeyHolder>> {
    sql!(format!("{USABLE_KEYS} AND projects.org = $1 AND has_admin_scope = 1"), org).all(db).await
}
