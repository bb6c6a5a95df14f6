//! Roles, which are saved ways to run an agent.

use rondo_core::ids::ProjectId;
use serde_json::Value;

use crate::{Conn, Result, Tx, db::sql::sql};

pub async fn save(tx: &mut Tx, project: ProjectId, name: &str, keys: &Value) -> Result<()> {
    sql!(
        "INSERT INTO roles (project_id, name, definition) VALUES ($1, $2, $3)
          ON CONFLICT (project_id, name) DO UPDATE SET definition = $3",
        project,
        name,
        keys
    )
    .run(tx)
    .await
}

pub async fn find(db: &mut Conn, project: ProjectId, name: &str) -> Result<Option<Value>> {
    sql!("SELECT definition FROM roles WHERE project_id = $1 AND name = $2", project, name).optional(db).await
}

pub async fn list(db: &mut Conn, project: ProjectId) -> Result<Vec<(String, Value)>> {
    sql!("SELECT name, definition FROM roles WHERE project_id = $1", project).all(db).await
}

/// Tells whether there was such a role.
pub async fn delete(tx: &mut Tx, project: ProjectId, name: &str) -> Result<bool> {
    Ok(sql!("DELETE FROM roles WHERE project_id = $1 AND name = $2", project, name).changed_rows(tx).await? > 0)
}
