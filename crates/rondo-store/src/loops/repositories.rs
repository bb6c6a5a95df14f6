//! The repository in which each project keeps loop files, and when it is next synced.

use jiff::Timestamp;
use rondo_core::{definition::repo_key, ids::ProjectId, loops::repository::Repository};

use crate::{Conn, Result, Store, Tx, db::sql::sql};

pub async fn find(db: &mut Conn, project: ProjectId) -> Result<Option<Repository>> {
    sql!("SELECT record FROM repositories WHERE project_id = $1", project).optional(db).await
}

pub async fn save(tx: &mut Tx, project: ProjectId, repository: &Repository) -> Result<()> {
    sql!(
        "INSERT INTO repositories (project_id, repo, record, look_at) VALUES ($1, $2, $3, 0)
          ON CONFLICT (project_id) DO UPDATE SET repo = $2, record = $3",
        project,
        repo_key(&repository.repo),
        repository
    )
    .run(tx)
    .await
}

/// Gives the key of the repository that the project had.
pub async fn delete(tx: &mut Tx, project: ProjectId) -> Result<Option<String>> {
    sql!("DELETE FROM repositories WHERE project_id = $1 RETURNING repo", project).optional(tx).await
}

pub async fn due(db: &mut Conn, now: Timestamp) -> Result<Vec<ProjectId>> {
    sql!("SELECT project_id FROM repositories WHERE look_at <= $1 ORDER BY look_at", now).all(db).await
}

pub async fn schedule(store: &Store, project: ProjectId, next: Timestamp) -> Result<()> {
    sql!("UPDATE repositories SET look_at = $2 WHERE project_id = $1", project, next).run_alone(store).await
}

/// Makes the project's repository due at once. If `repo` is given, it must be that one.
pub async fn wake(tx: &mut Tx, project: ProjectId, repo: Option<&str>) -> Result<()> {
    sql!("UPDATE repositories SET look_at = 0 WHERE project_id = $1 AND repo = COALESCE($2, repo)", project, repo)
        .run(tx)
        .await
}

pub async fn all(db: &mut Conn) -> Result<Vec<(ProjectId, Repository)>> {
    sql!("SELECT project_id, record FROM repositories").all(db).await
}
