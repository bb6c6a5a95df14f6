//! Who changed or fired what. An entry is written in the transaction of the change itself.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Author, Caller, KeyScope},
    ids::{AuditId, LoopId},
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{Listing, Page, Store, columns::Columns};

#[derive(Debug, Serialize, JsonSchema)]
pub struct AuditEntry {
    pub id: AuditId,
    pub actor: String,
    pub action: String,
    pub subject: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

impl Store {
    pub async fn audit(&self, caller: &Caller, page: &Page) -> Result<Listing<AuditEntry>> {
        caller.needs(KeyScope::Admin)?;
        let query = sqlx::query("SELECT * FROM audit WHERE org = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
        page.fetch(query.bind(&caller.org), &self.reader, read).await
    }

    /// Whoever may read a loop may see who has changed or fired it.
    pub async fn audit_of(&self, caller: &Caller, of: LoopId, page: &Page) -> Result<Listing<AuditEntry>> {
        self.find_loop(caller, of).await?;
        let query = sqlx::query(
            "SELECT * FROM audit WHERE subject = $1 AND action LIKE 'loop.%' AND id < $2 ORDER BY id DESC LIMIT $3",
        );
        page.fetch(query.bind(of.to_string()), &self.reader, read).await
    }
}

fn read(row: &AnyRow) -> Result<AuditEntry> {
    let actor = row.parsed("actor")?;
    let action = row.parsed("action")?;
    let subject = row.parsed("subject")?;
    Ok(AuditEntry { id: row.parsed("id")?, actor, action, subject, created_at: row.time("created_at")? })
}

/// What a run writes names the run itself, and so needs no entry.
pub(crate) async fn record_author(
    db: &mut AnyConnection,
    author: Author<'_>,
    action: &str,
    subject: impl ToString,
    now: Timestamp,
) -> Result<()> {
    match author {
        Author::Person(caller) => record(db, caller, action, subject, now).await,
        Author::Run { .. } => Ok(()),
    }
}

pub(crate) async fn record(
    db: &mut AnyConnection,
    caller: &Caller,
    action: &str,
    subject: impl ToString,
    now: Timestamp,
) -> Result<()> {
    sqlx::query("INSERT INTO audit (id, org, actor, action, subject, created_at) VALUES ($1, $2, $3, $4, $5, $6)")
        .bind(Uuid::now_v7().to_string())
        .bind(&caller.org)
        .bind(&caller.name)
        .bind(action)
        .bind(subject.to_string())
        .bind(now.as_millisecond())
        .execute(db)
        .await?;
    Ok(())
}
