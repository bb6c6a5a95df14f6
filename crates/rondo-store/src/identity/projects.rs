//! An org's projects.

use rondo_core::{
    budget::ProjectLimits,
    identity::Project,
    ids::{Home, ProjectId},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(Project { id, limits });

pub async fn insert(tx: &mut Tx, org: &str) -> Result<ProjectId> {
    sql!(
        "INSERT INTO projects (id, org, limits) VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM projects), $1, '{}')
          RETURNING id",
        org
    )
    .one(tx)
    .await
}

pub async fn list(db: &mut Conn, org: &str) -> Result<Vec<Project>> {
    sql!("SELECT * FROM projects WHERE org = $1 ORDER BY id DESC", org).all(db).await
}

pub async fn org(db: &mut Conn, project: ProjectId) -> Result<Option<String>> {
    sql!("SELECT org FROM projects WHERE id = $1", project).optional(db).await
}

/// Gives the limits that a loop shares with the others of its project. A loop in the foreground has none.
pub async fn limits(db: &mut Conn, home: Home) -> Result<ProjectLimits> {
    let Home::Served(project) = home else { return Ok(ProjectLimits::default()) };
    Ok(sql!("SELECT limits FROM projects WHERE id = $1", project).optional(db).await?.unwrap_or_default())
}

pub async fn set_limits(tx: &mut Tx, org: &str, id: ProjectId, limits: ProjectLimits) -> Result<Option<Project>> {
    sql!("UPDATE projects SET limits = $3 WHERE id = $1 AND org = $2 RETURNING *", id, org, limits).optional(tx).await
}
