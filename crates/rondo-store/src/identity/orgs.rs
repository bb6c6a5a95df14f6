//! Orgs, and what the operator has decided about each.

use rondo_core::{
    budget::Allowance,
    identity::Org,
    ids::{ActorId, ProjectId},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(Org { name, allowance, is_suspended });

/// Tells whether the name was free.
pub async fn insert(tx: &mut Tx, name: &str) -> Result<bool> {
    sql!("INSERT INTO orgs (name) VALUES ($1) ON CONFLICT DO NOTHING RETURNING name", name).exists(tx).await
}

pub async fn list(db: &mut Conn) -> Result<Vec<Org>> {
    sql!("SELECT * FROM orgs ORDER BY name").all(db).await
}

pub async fn of_project(db: &mut Conn, project: ProjectId) -> Result<Option<Org>> {
    sql!("SELECT orgs.* FROM orgs JOIN projects ON org = name WHERE id = $1", project).optional(db).await
}

/// Changes what is given, and keeps the rest.
pub async fn update(
    tx: &mut Tx,
    name: &str,
    allowance: Option<Allowance>,
    is_suspended: Option<bool>,
) -> Result<Option<Org>> {
    sql!(
        "UPDATE orgs SET allowance = COALESCE($2, allowance), is_suspended = COALESCE($3, is_suspended)
          WHERE name = $1 RETURNING *",
        name,
        allowance,
        is_suspended
    )
    .optional(tx)
    .await
}

/// Tells whether a user or a service's key is an admin of the org.
pub async fn has_admin(db: &mut Conn, org: &str, actor: ActorId) -> Result<bool> {
    sql!(
        "SELECT 1 FROM users WHERE id = $2 AND org = $1 AND role = 'admin'
          UNION ALL SELECT 1 FROM api_keys JOIN projects ON projects.id = project_id
          WHERE api_keys.id = $2 AND org = $1 AND has_admin_scope = 1",
        org,
        actor
    )
    .exists(db)
    .await
}
