//! The versions of the skills that an org has uploaded.

use rondo_core::{
    catalog::skills::UploadedSkill,
    page::{Listing, Page},
};

use crate::{Conn, Result, Tx, db::sql::sql};

pub async fn insert(tx: &mut Tx, org: &str, skill: &UploadedSkill) -> Result<()> {
    sql!(
        "INSERT INTO skills (id, org, name, version, digest, record) VALUES ($1, $2, $3, $4, $5, $6)",
        skill.id,
        org,
        skill.name,
        skill.version,
        skill.digest,
        skill
    )
    .run(tx)
    .await
}

/// Deletes every version.
pub async fn delete(tx: &mut Tx, org: &str, name: &str) -> Result<()> {
    sql!("DELETE FROM skills WHERE org = $1 AND name = $2", org, name).run(tx).await
}

/// `version` is a number or the start of a digest. With none, it finds the latest.
pub async fn find(db: &mut Conn, org: &str, name: &str, version: Option<&str>) -> Result<Option<UploadedSkill>> {
    sql!(
        "SELECT record FROM skills WHERE org = $1 AND name = $2
          AND (CAST(version AS TEXT) = $3 OR digest LIKE $3 || '%') ORDER BY version DESC LIMIT 1",
        org,
        name,
        version.unwrap_or_default()
    )
    .optional(db)
    .await
}

pub async fn list(db: &mut Conn, org: &str, page: &Page) -> Result<Listing<UploadedSkill>> {
    sql!("SELECT record FROM skills WHERE org = $1", org).page(db, "id", page).await
}
