//! Contexts: a document and a feed that a project's loops and people share. One exists once it is written to.
//!
//! Nothing is overwritten. An update names the version that it was made from, and is refused if that is not the latest.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Author, Caller, Denied, KeyScope},
    definition::plain_name,
    findings::filled,
    ids::{EntryId, ProjectId, RunId},
    text,
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Listing, Page, Store, audit,
    columns::{Columns, integer, number, storable},
};

const LONGEST_DOCUMENT: usize = 256 * 1024;
const LONGEST_POST: usize = 16 * 1024;

/// A version of the document, or with no `version` a post in the feed.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ContextEntry {
    pub id: EntryId,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    pub text: String,
    pub author: String,
    pub run_id: Option<RunId>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ContextSummary {
    pub name: String,
    pub version: u64,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContextPart {
    Versions,
    Feed,
}

impl Store {
    pub async fn contexts(&self, caller: &Caller) -> Result<Vec<ContextSummary>> {
        caller.needs(KeyScope::Read)?;
        let query = sqlx::query(
            "SELECT name, COALESCE(MAX(version), 0) AS version, MAX(created_at) AS updated_at FROM context_entries
             WHERE project_id = $1 GROUP BY name ORDER BY name",
        );
        let read = |row: &AnyRow| {
            Ok(ContextSummary {
                name: row.text("name")?,
                version: row.count("version")?,
                updated_at: row.time("updated_at")?,
            })
        };
        query.bind(number(caller.project)).fetch_all(&self.reader).await?.iter().map(read).collect()
    }

    /// The latest version of the document, if it has one.
    pub async fn context(&self, reader: Author<'_>, name: &str) -> Result<Option<ContextEntry>> {
        latest(&mut *self.reader.acquire().await?, reader.project(KeyScope::Read)?, name).await
    }

    pub async fn context_entries(
        &self,
        reader: Author<'_>,
        name: &str,
        part: ContextPart,
        page: &Page,
    ) -> Result<Listing<ContextEntry>> {
        let query = sqlx::query(
            "SELECT * FROM context_entries WHERE project_id = $1 AND name = $2 AND (version IS NULL) = ($3 = 1) AND id < $4
             ORDER BY id DESC LIMIT $5",
        );
        let query = query.bind(number(reader.project(KeyScope::Read)?)).bind(storable(name));
        page.fetch(query.bind(i64::from(part == ContextPart::Feed)), &self.reader, read).await
    }

    /// `based_on` is 0 for a document that has no version yet.
    pub async fn update_context(
        &self,
        author: Author<'_>,
        name: &str,
        document: &str,
        based_on: u64,
        now: Timestamp,
    ) -> Result<ContextEntry> {
        let project = author.project(KeyScope::Write)?;
        let document = text::plain(document);
        if document.len() > LONGEST_DOCUMENT {
            bail!(Denied::invalid("text", "it is over 256 KiB", "keep only what later runs need"));
        }
        let mut tx = self.write().await?;
        let current = latest(&mut tx, project, name).await?.and_then(|latest| latest.version).unwrap_or(0);
        if current != based_on {
            let remedy = "read it again, and make your change to that";
            bail!(Denied::Conflict(format!("the context is at version {current}, not {based_on}; {remedy}")));
        }
        let entry = insert(&mut tx, author, name, Some(current + 1), document, now).await?;
        tx.commit().await?;
        Ok(entry)
    }

    pub async fn post_to_feed(
        &self,
        author: Author<'_>,
        name: &str,
        post: &str,
        now: Timestamp,
    ) -> Result<ContextEntry> {
        author.project(KeyScope::Write)?;
        let post = filled("text", post, LONGEST_POST).map_err(Denied::from)?;
        let mut tx = self.write().await?;
        let entry = insert(&mut tx, author, name, None, post, now).await?;
        tx.commit().await?;
        Ok(entry)
    }
}

pub(crate) async fn post_run(
    db: &mut AnyConnection,
    run: Author<'_>,
    name: &str,
    post: &str,
    now: Timestamp,
) -> Result<()> {
    insert(db, run, name, None, text::plain(&text::head(post.trim(), LONGEST_POST)), now).await.map(drop)
}

async fn latest(db: &mut AnyConnection, project: ProjectId, name: &str) -> Result<Option<ContextEntry>> {
    let query = sqlx::query(
        "SELECT * FROM context_entries WHERE project_id = $1 AND name = $2 AND version > 0 ORDER BY version DESC LIMIT 1",
    );
    query.bind(number(project)).bind(storable(name)).fetch_optional(db).await?.as_ref().map(read).transpose()
}

async fn insert(
    db: &mut AnyConnection,
    author: Author<'_>,
    name: &str,
    version: Option<u64>,
    text: String,
    now: Timestamp,
) -> Result<ContextEntry> {
    plain_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?;
    let row = sqlx::query(
        "INSERT INTO context_entries (id, project_id, name, version, text, author, run_id, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING *",
    )
    .bind(Uuid::now_v7().to_string())
    .bind(number(author.project(KeyScope::Write)?))
    .bind(name)
    .bind(version.map(integer))
    .bind(text)
    .bind(author.name())
    .bind(author.run().map(|(_, run)| run.to_string()))
    .bind(now.as_millisecond())
    .fetch_one(&mut *db)
    .await?;
    audit::record_author(db, author, "context.write", name, now).await?;
    read(&row)
}

fn read(row: &AnyRow) -> Result<ContextEntry> {
    Ok(ContextEntry {
        id: row.parsed("id")?,
        name: row.text("name")?,
        version: row.optional("version", AnyRow::count)?,
        text: row.text("text")?,
        author: row.text("author")?,
        run_id: row.optional("run_id", AnyRow::parsed)?,
        created_at: row.time("created_at")?,
    })
}
