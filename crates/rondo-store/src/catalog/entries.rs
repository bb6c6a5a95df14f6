//! A project's environments, connectors, connections and sources. Their keys are sealed, because most hold credentials.

use jiff::Timestamp;
use rondo_core::{
    catalog::{CatalogKind, Entry},
    ids::{ActorId, EntryId, ProjectId},
};
use serde_json::{Map, Value};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
    identity::counters,
};

pub struct StoredEntry {
    pub entry: Entry,
    /// Whether the operator saved it, so that it may name a private address.
    pub is_operators: bool,
}

from_row! {
    struct Row {
        id: EntryId,
        number: u64,
        name: String,
        definition: String,
        owner: ActorId,
        is_private: bool,
        is_operators: bool,
        annotations: Map<String, Value>,
        created_at: Timestamp,
        updated_at: Timestamp,
    }
}

/// Lists the entries of one kind in the order of their names. One that cannot be read must not hide the others.
pub async fn list(db: &mut Conn, project: ProjectId, kind: CatalogKind) -> Result<Vec<StoredEntry>> {
    let rows =
        sql!("SELECT * FROM catalog WHERE project_id = $1 AND kind = $2 ORDER BY name", project, kind).all(db).await?;
    let log = |error: &_| tracing::error!(%project, "a saved {kind} is passed over: {error:#}");
    Ok(rows.into_iter().filter_map(|row| unseal(db, project, kind, row).inspect_err(log).ok()).collect())
}

pub async fn find(db: &mut Conn, project: ProjectId, kind: CatalogKind, name: &str) -> Result<Option<StoredEntry>> {
    find_row(db, project, kind, name).await?.map(|row| unseal(db, project, kind, row)).transpose()
}

/// Finds an entry in order to replace or delete it. If its keys cannot be read, it comes with none.
pub async fn find_to_replace(
    db: &mut Conn,
    project: ProjectId,
    kind: CatalogKind,
    name: &str,
) -> Result<Option<Entry>> {
    Ok(find_row(db, project, kind, name).await?.map(|row| {
        let keys = db.cipher.open(&label(project, kind, name), &row.definition).unwrap_or_default();
        with_keys(row, keys).entry
    }))
}

/// Gives the owner of an entry that is private. It opens no seal.
pub async fn private_owner(
    db: &mut Conn,
    project: ProjectId,
    kind: CatalogKind,
    name: &str,
) -> Result<Option<ActorId>> {
    sql!(
        "SELECT owner FROM catalog WHERE project_id = $1 AND kind = $2 AND name = $3 AND is_private = 1",
        project,
        kind,
        name
    )
    .optional(db)
    .await
}

pub async fn next_number(tx: &mut Tx, project: ProjectId, kind: CatalogKind) -> Result<u64> {
    counters::next(tx, &label(project, kind, "")).await
}

pub async fn save(tx: &mut Tx, project: ProjectId, kind: CatalogKind, entry: &Entry, is_operators: bool) -> Result<()> {
    let sealed = tx.cipher.seal(&label(project, kind, &entry.name), &entry.keys)?;
    sql!(
        "INSERT INTO catalog (project_id, kind, name, definition, is_operators, is_private, annotations, updated_at,
                               created_at, id, number, owner)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, $9, $10, $11)
          ON CONFLICT (project_id, kind, name) DO UPDATE SET
              definition = $4, is_operators = $5, is_private = $6, annotations = $7, updated_at = $8",
        project,
        kind,
        entry.name,
        sealed,
        is_operators,
        entry.is_private,
        entry.annotations,
        entry.updated_at,
        entry.id,
        entry.number,
        entry.owner
    )
    .run(tx)
    .await
}

/// Stores an entry's annotations, and leaves its keys as they are.
pub async fn annotate(tx: &mut Tx, project: ProjectId, kind: CatalogKind, entry: &Entry) -> Result<()> {
    sql!(
        "UPDATE catalog SET annotations = $4 WHERE project_id = $1 AND kind = $2 AND name = $3",
        project,
        kind,
        entry.name,
        entry.annotations
    )
    .run(tx)
    .await
}

pub async fn delete(tx: &mut Tx, project: ProjectId, kind: CatalogKind, name: &str) -> Result<()> {
    sql!("DELETE FROM catalog WHERE project_id = $1 AND kind = $2 AND name = $3", project, kind, name).run(tx).await
}

async fn find_row(db: &mut Conn, project: ProjectId, kind: CatalogKind, name: &str) -> Result<Option<Row>> {
    let query = sql!("SELECT * FROM catalog WHERE project_id = $1 AND kind = $2 AND name = $3", project, kind, name);
    query.optional(db).await
}

fn unseal(db: &Conn, project: ProjectId, kind: CatalogKind, row: Row) -> Result<StoredEntry> {
    let keys = db.cipher.open(&label(project, kind, &row.name), &row.definition)?;
    Ok(with_keys(row, keys))
}

fn with_keys(row: Row, keys: Value) -> StoredEntry {
    let Row { id, number, name, owner, is_private, is_operators, annotations, created_at, updated_at, .. } = row;
    let entry = Entry { id, number, name, keys, owner, is_private, annotations, created_at, updated_at };
    StoredEntry { entry, is_operators }
}

fn label(project: ProjectId, kind: CatalogKind, name: &str) -> String {
    format!("{kind} {project}/{name}")
}
