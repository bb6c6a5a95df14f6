//! The versions of each context's document, and the posts in its feed, which have no version.

use rondo_core::{
    ids::ProjectId,
    memory::contexts::{ContextEntry, ContextPart, ContextSummary},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(ContextEntry { id, name, version, text, author, run_id, created_at });
from_row!(ContextSummary { name, version, updated_at });

pub async fn insert(tx: &mut Tx, project: ProjectId, entry: &ContextEntry) -> Result<()> {
    sql!(
        "INSERT INTO context_entries (id, project_id, name, version, text, author, run_id, created_at)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        entry.id,
        project,
        entry.name,
        entry.version,
        entry.text,
        entry.author,
        entry.run_id,
        entry.created_at
    )
    .run(tx)
    .await
}

pub async fn list(db: &mut Conn, project: ProjectId) -> Result<Vec<ContextSummary>> {
    sql!(
        "SELECT name, COALESCE(MAX(version), 0) AS version, MAX(created_at) AS updated_at FROM context_entries
          WHERE project_id = $1 GROUP BY name ORDER BY name",
        project
    )
    .all(db)
    .await
}

pub async fn latest_version(db: &mut Conn, project: ProjectId, name: &str) -> Result<Option<ContextEntry>> {
    sql!(
        "SELECT * FROM context_entries WHERE project_id = $1 AND name = $2 AND version > 0
          ORDER BY version DESC LIMIT 1",
        project,
        name
    )
    .optional(db)
    .await
}

pub async fn entries(
    db: &mut Conn,
    project: ProjectId,
    name: &str,
    part: ContextPart,
    page: &Page,
) -> Result<Listing<ContextEntry>> {
    sql!(
        "SELECT * FROM context_entries WHERE project_id = $1 AND name = $2 AND (version IS NULL) = ($3 = 1)",
        project,
        name,
        part == ContextPart::Feed
    )
    .page(db, "id", page)
    .await
}
