//! The repositories that have subscriptions or threads, and how far each has been polled.

use jiff::Timestamp;
use rondo_core::ids::ProjectId;
use serde_json::Value;

use crate::{
    Conn, Result, Store, Tx,
    db::{
        columns::from_row,
        sql::{first_of_each_project, sql},
    },
};

from_row! {
    pub struct Watch {
        pub project_id: ProjectId,
        pub repo: String,
        pub began: Timestamp,
        pub cursor: Value,
    }
}

/// Does nothing if the repository is watched already.
pub async fn insert(tx: &mut Tx, project: ProjectId, repo: &str, now: Timestamp) -> Result<()> {
    sql!(
        "INSERT INTO watches (project_id, repo, began, cursor, look_at) VALUES ($1, $2, $3, '{}', 0)
          ON CONFLICT (project_id, repo) DO NOTHING",
        project,
        repo,
        now
    )
    .run(tx)
    .await
}

pub async fn delete_if_unused(tx: &mut Tx, project: ProjectId, repo: &str) -> Result<()> {
    if super::threads::exist_in(tx, project, repo).await? {
        return Ok(());
    }
    sql!(
        "DELETE FROM watches WHERE project_id = $1 AND repo = $2
          AND NOT EXISTS (SELECT 1 FROM subscriptions WHERE project_id = $1 AND repo = $2)",
        project,
        repo
    )
    .run(tx)
    .await
}

pub async fn due(db: &mut Conn, now: Timestamp) -> Result<Vec<Watch>> {
    let due = "SELECT * FROM watches WHERE look_at <= $1";
    sql!(first_of_each_project(due, "look_at"), now).all_readable(db).await
}

/// With no time, the repository is not polled again until it is woken.
pub async fn schedule(store: &Store, watch: &Watch, next: Option<Timestamp>) -> Result<()> {
    sql!("UPDATE watches SET look_at = $3 WHERE project_id = $1 AND repo = $2", watch.project_id, watch.repo, next)
        .run_alone(store)
        .await
}

/// Makes one of a project's watches due at once, or all of them.
pub async fn wake(tx: &mut Tx, project: ProjectId, repo: Option<&str>) -> Result<()> {
    sql!("UPDATE watches SET look_at = 0 WHERE project_id = $1 AND repo = COALESCE($2, repo)", project, repo)
        .run(tx)
        .await
}

pub async fn save_cursor(tx: &mut Tx, watch: &Watch) -> Result<()> {
    sql!(
        "UPDATE watches SET cursor = $3, is_broken = 0 WHERE project_id = $1 AND repo = $2",
        watch.project_id,
        watch.repo,
        watch.cursor
    )
    .run(tx)
    .await
}

/// Tells whether the watch was working until now.
pub async fn mark_broken(tx: &mut Tx, project: ProjectId, repo: &str) -> Result<bool> {
    sql!(
        "UPDATE watches SET is_broken = 1 WHERE project_id = $1 AND repo = $2 AND is_broken = 0 RETURNING repo",
        project,
        repo
    )
    .exists(tx)
    .await
}
