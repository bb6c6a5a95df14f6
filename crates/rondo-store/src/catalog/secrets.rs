//! An org's secrets. A value is sealed before it is stored.

use jiff::Timestamp;
use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord},
    ids::{ProjectId, SecretId},
    page::{Counted, Page},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(SecretRecord { id, name, created_at, updated_at });

from_row! {
    /// A secret whose value can be opened.
    pub struct SealedSecret {
        pub id: SecretId,
        pub org: String,
        pub name: String,
        /// Whether the operator saved it, so that it may be a private address.
        pub is_operators: bool,
        pub updated_at: Timestamp,
        value: String,
    }
}

impl SealedSecret {
    pub fn open(&self, db: &Conn) -> Result<String> {
        db.cipher.open(&label(&self.org, &self.name), &self.value)
    }
}

pub async fn save(tx: &mut Tx, org: &str, secret: &SecretRecord, value: &str, is_operators: bool) -> Result<()> {
    let sealed = tx.cipher.seal(&label(org, &secret.name), &value)?;
    sql!(
        "INSERT INTO secrets (id, org, name, value, is_operators, created_at, updated_at)
          VALUES ($1, $2, $3, $4, $5, $6, $7)
          ON CONFLICT (id) DO UPDATE SET value = $4, is_operators = $5, updated_at = $7",
        secret.id,
        org,
        secret.name,
        sealed,
        is_operators,
        secret.created_at,
        secret.updated_at
    )
    .run(tx)
    .await
}

pub async fn delete(tx: &mut Tx, id: SecretId) -> Result<()> {
    sql!("DELETE FROM secrets WHERE id = $1", id).run(tx).await
}

pub async fn find(db: &mut Conn, org: &str, key: &SecretKey) -> Result<Option<SecretRecord>> {
    let query = match key {
        SecretKey::Name(name) => sql!("SELECT * FROM secrets WHERE org = $1 AND name = $2", org, name),
        SecretKey::Id(id) => sql!("SELECT * FROM secrets WHERE org = $1 AND id = $2", org, id),
    };
    query.optional(db).await
}

pub async fn list(db: &mut Conn, org: &str, page: &Page) -> Result<Counted<SecretRecord>> {
    sql!("SELECT * FROM secrets WHERE org = $1", org).counted_page(db, page).await
}

pub async fn names(db: &mut Conn, org: &str) -> Result<Vec<String>> {
    sql!("SELECT name FROM secrets WHERE org = $1", org).all(db).await
}

pub async fn sealed(db: &mut Conn, org: &str, name: &str) -> Result<Option<SealedSecret>> {
    sql!("SELECT * FROM secrets WHERE org = $1 AND name = $2", org, name).optional(db).await
}

/// Lists all secrets of the org that a project belongs to.
pub async fn all_sealed(db: &mut Conn, project: ProjectId) -> Result<Vec<SealedSecret>> {
    sql!("SELECT * FROM secrets WHERE org = (SELECT org FROM projects WHERE id = $1)", project).all(db).await
}

fn label(org: &str, name: &str) -> String {
    format!("secret {org}/{name}")
}
