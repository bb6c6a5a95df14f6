//! The skills that an org has uploaded. Each version names its files by their digest.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    ids::SkillId,
    skills::Heading,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;
use uuid::Uuid;

use crate::{
    Listing, Page, Store, audit,
    columns::{Columns, integer, storable},
};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UploadedSkill {
    pub id: SkillId,
    pub name: String,
    pub version: u64,
    /// `sha256:` and 64 hex digits.
    pub digest: String,
    pub description: String,
    pub uploaded_by: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

impl Store {
    pub async fn find_skill(
        &self,
        caller: &Caller,
        name: &str,
        version: Option<&str>,
    ) -> Result<Option<UploadedSkill>> {
        find(&mut *self.reader.acquire().await?, &caller.org, name, version).await
    }

    /// The same files as the latest version's make no new one.
    pub async fn add_skill(
        &self,
        caller: &Caller,
        heading: Heading,
        digest: &str,
        now: Timestamp,
    ) -> Result<UploadedSkill> {
        caller.needs(KeyScope::Write)?;
        let mut tx = self.write().await?;
        let Heading { name, description } = heading;
        let digest = format!("sha256:{digest}");
        let version = match find(&mut tx, &caller.org, &name, None).await? {
            Some(latest) if latest.digest == digest => return Ok(latest),
            latest => latest.map_or(1, |latest| latest.version + 1),
        };
        let id = Uuid::now_v7().into();
        let uploaded_by = caller.name.clone();
        let skill = UploadedSkill { id, name, version, digest, description, uploaded_by, created_at: now };
        sqlx::query("INSERT INTO skills (id, org, name, version, digest, record) VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(id.to_string())
            .bind(&caller.org)
            .bind(&skill.name)
            .bind(integer(version))
            .bind(&skill.digest)
            .bind(serde_json::to_string(&skill)?)
            .execute(&mut *tx)
            .await?;
        audit::record(&mut tx, caller, "skill.upload", format!("{}@{version}", skill.name), now).await?;
        tx.commit().await?;
        Ok(skill)
    }

    /// Every version. The files stay, because a run may be using them.
    pub async fn delete_skill(&self, caller: &Caller, name: &str, now: Timestamp) -> Result<()> {
        caller.needs(KeyScope::Write)?;
        let mut tx = self.write().await?;
        let delete = sqlx::query("DELETE FROM skills WHERE org = $1 AND name = $2 RETURNING id");
        delete
            .bind(&caller.org)
            .bind(storable(name))
            .fetch_all(&mut *tx)
            .await?
            .first()
            .ok_or(Denied::NotFound("skill"))?;
        audit::record(&mut tx, caller, "skill.delete", name, now).await?;
        Ok(tx.commit().await?)
    }

    pub async fn skills(&self, caller: &Caller, page: &Page) -> Result<Listing<UploadedSkill>> {
        caller.needs(KeyScope::Read)?;
        let query = sqlx::query("SELECT record FROM skills WHERE org = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
        page.fetch(query.bind(&caller.org), &self.reader, |row| row.json("record")).await
    }
}

/// `version` is a number or the start of a digest. With none, the latest.
pub(crate) async fn find(
    db: &mut AnyConnection,
    org: &str,
    name: &str,
    version: Option<&str>,
) -> Result<Option<UploadedSkill>> {
    let query = sqlx::query(
        "SELECT record FROM skills WHERE org = $1 AND name = $2 AND (CAST(version AS TEXT) = $3 OR digest LIKE $3 || '%')
         ORDER BY version DESC LIMIT 1",
    );
    let found = query.bind(org).bind(name).bind(version.unwrap_or_default()).fetch_optional(db).await?;
    found.map(|row| row.json("record")).transpose()
}
