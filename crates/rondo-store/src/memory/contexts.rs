//! The versions of each context's document, and the posts in its feed, which have no version.
//!
//! A person's personal context is stored under their id, a slash and its name.

use rondo_core::{
    ids::{ActorId, ProjectId},
    memory::contexts::{ContextEntry, ContextPart, ContextSummary},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(ContextEntry { id, name, version, text, author, run_id, created_at });
from_row!(ContextSummary { name, version, updated_at });

/// One context: the project's of this name, or the personal one of `private_to`.
#[derive(Clone, Copy)]
pub struct ContextKey<'a> {
    pub project: ProjectId,
    pub private_to: Option<ActorId>,
    pub name: &'a str,
}

impl ContextKey<'_> {
    fn stored_name(&self) -> String {
        self.private_to.map_or(self.name.to_owned(), |owner| format!("{owner}/{}", self.name))
    }
}

pub async fn insert(tx: &mut Tx, key: ContextKey<'_>, entry: &ContextEntry) -> Result<()> {
    sql!(
        "INSERT INTO context_entries (id, project_id, name, version, text, author, run_id, created_at)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        entry.id,
        key.project,
        key.stored_name(),
        entry.version,
        entry.text,
        entry.author,
        entry.run_id,
        entry.created_at
    )
    .run(tx)
    .await
}

/// Lists the project's contexts, or the personal ones of `private_to`.
pub async fn list(db: &mut Conn, project: ProjectId, private_to: Option<ActorId>) -> Result<Vec<ContextSummary>> {
    sql!(
        "SELECT REPLACE(name, $2, '') AS name, COALESCE(MAX(version), 0) AS version, MAX(created_at) AS updated_at
          FROM context_entries WHERE project_id = $1 AND name LIKE $2 || '%' AND REPLACE(name, $2, '') NOT LIKE '%/%'
          GROUP BY context_entries.name",
        project,
        ContextKey { project, private_to, name: "" }.stored_name()
    )
    .all(db)
    .await
}

pub async fn exists(db: &mut Conn, key: ContextKey<'_>) -> Result<bool> {
    sql!("SELECT 1 FROM context_entries WHERE project_id = $1 AND name = $2 LIMIT 1", key.project, key.stored_name())
        .exists(db)
        .await
}

/// Gives the latest version of a document. A personal context has the project's until it has one of its own.
pub async fn latest_version(db: &mut Conn, key: ContextKey<'_>) -> Result<Option<ContextEntry>> {
    const LATEST: &str = "SELECT * FROM context_entries WHERE project_id = $1 AND name = $2 AND version > 0
         ORDER BY version DESC LIMIT 1";
    let mut latest = sql!(LATEST, key.project, key.stored_name()).optional(db).await?;
    if latest.is_none() && key.private_to.is_some() {
        latest = sql!(LATEST, key.project, key.name).optional(db).await?;
    }
    Ok(latest.map(|entry| ContextEntry { name: key.name.to_owned(), ..entry }))
}

/// Lists a context's versions or posts. Those of a personal context come with the project's of the same name.
pub async fn entries(
    db: &mut Conn,
    key: ContextKey<'_>,
    part: ContextPart,
    page: &Page,
) -> Result<Listing<ContextEntry>> {
    let query = sql!(
        "SELECT * FROM context_entries WHERE project_id = $1 AND name IN ($2, $3) AND (version IS NULL) = ($4 = 1)",
        key.project,
        key.name,
        key.stored_name(),
        part == ContextPart::Feed
    );
    let mut listed: Listing<ContextEntry> = query.page(db, "id", page).await?;
    listed.items.iter_mut().for_each(|entry| key.name.clone_into(&mut entry.name));
    Ok(listed)
}
