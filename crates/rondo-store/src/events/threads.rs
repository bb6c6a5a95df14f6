//! The issues and pull requests whose comments a loop listens to, because one of its runs is about them or opened them.

use rondo_core::ids::{LoopId, ProjectId, RunId};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row! {
    /// One loop's part in an issue or a pull request.
    pub struct Thread {
        pub project_id: ProjectId,
        pub repo: String,
        pub number: u64,
        pub loop_id: LoopId,
        /// The loop's latest run that was about it, or that pushed to it.
        pub run_id: RunId,
        /// Whether it is a pull request that the loop has opened.
        pub is_own_pull: bool,
    }
}

pub async fn save(tx: &mut Tx, thread: &Thread) -> Result<()> {
    sql!(
        "INSERT INTO threads (project_id, repo, number, loop_id, run_id, is_own_pull) VALUES ($1, $2, $3, $4, $5, $6)
          ON CONFLICT (project_id, repo, number, loop_id) DO UPDATE
          SET run_id = $5, is_own_pull = CASE WHEN threads.is_own_pull = 1 THEN 1 ELSE $6 END",
        thread.project_id,
        thread.repo,
        thread.number,
        thread.loop_id,
        thread.run_id,
        thread.is_own_pull
    )
    .run(tx)
    .await
}

pub async fn on(db: &mut Conn, project: ProjectId, repo: &str, number: u64) -> Result<Vec<Thread>> {
    sql!("SELECT * FROM threads WHERE project_id = $1 AND repo = $2 AND number = $3", project, repo, number)
        .all(db)
        .await
}

pub async fn repos_of(db: &mut Conn, loop_id: LoopId) -> Result<Vec<String>> {
    sql!("SELECT DISTINCT repo FROM threads WHERE loop_id = $1", loop_id).all(db).await
}

/// Tells whether a loop that is not archived listens to any comments in a repository.
pub async fn exist_in(db: &mut Conn, project: ProjectId, repo: &str) -> Result<bool> {
    sql!(
        "SELECT 1 FROM threads JOIN loops ON loops.id = loop_id
          WHERE threads.project_id = $1 AND repo = $2 AND name IS NOT NULL LIMIT 1",
        project,
        repo
    )
    .exists(db)
    .await
}
