//! The pull requests that loops have opened or are opening, and when the forge is next asked about each.

use jiff::Timestamp;
use rondo_core::{
    delivery::{
        follow_up::FollowUpState,
        pulls::{Pull, PullState},
    },
    ids::{Home, LoopId, ProjectId, PullId, RunId},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Store, Tx,
    db::{
        columns::from_row,
        sql::{first_of_each_project, sql},
    },
    loops::Viewer,
    runs::StoredRun,
};

from_row! {
    pub struct StoredPull {
        pub pull: Pull,
        pub home: Home,
        pub followed: FollowUpState,
        pub pr_group: String,
    }
}

const STORED: &str = "SELECT record AS pull, project_id AS home, followed, pr_group FROM pulls";

/// The change that a new pull request holds.
#[derive(Clone, Copy)]
pub struct PullChange<'a> {
    /// The branch that it is to be merged into.
    pub target: &'a str,
    /// The commit that it builds on.
    pub parent: &'a str,
    /// Equal changes have equal fingerprints.
    pub fingerprint: &'a str,
}

pub async fn insert(tx: &mut Tx, pull: &Pull, run: &StoredRun, change: PullChange<'_>) -> Result<()> {
    sql!(
        "INSERT INTO pulls (id, loop_id, repo, project_id, pr_group, opened_by, record, state, target, first_parent,
                             fingerprints, followed)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, '{}')",
        pull.id,
        pull.loop_id,
        pull.repo,
        run.home,
        run.pr_group,
        run.id,
        pull,
        pull.state,
        change.target,
        change.parent,
        change.fingerprint
    )
    .run(tx)
    .await
}

/// With `is_followed`, the pull request becomes due unless it has a time already. Without, it is never due.
pub async fn update(tx: &mut Tx, stored: &StoredPull, is_followed: bool) -> Result<()> {
    let pull = &stored.pull;
    sql!(
        "UPDATE pulls SET record = $2, followed = $3, state = $4, number = $5,
                           look_at = CASE WHEN $6 = 1 THEN COALESCE(look_at, 0) END
          WHERE id = $1",
        pull.id,
        pull,
        stored.followed,
        pull.state,
        pull.number,
        is_followed
    )
    .run(tx)
    .await
}

pub async fn load(db: &mut Conn, id: PullId) -> Result<StoredPull> {
    sql!(format!("{STORED} WHERE id = $1"), id).one(db).await
}

pub async fn opened_by(db: &mut Conn, run: &StoredRun, repo: &str) -> Result<Option<Pull>> {
    sql!("SELECT record FROM pulls WHERE loop_id = $1 AND repo = $2 AND opened_by = $3", run.loop_id, repo, run.id)
        .optional(db)
        .await
}

/// Finds the newest pull request of a run's group that is open, or is being opened.
pub async fn live_in_group(db: &mut Conn, run: &StoredRun, repo: &str) -> Result<Option<Pull>> {
    sql!(
        "SELECT record FROM pulls WHERE loop_id = $1 AND state IN ('opening', 'open') AND pr_group = $2 AND repo = $3
          ORDER BY id DESC LIMIT 1",
        run.loop_id,
        run.pr_group,
        repo
    )
    .optional(db)
    .await
}

/// Finds the newest open pull request of a run's group, or else the newest that was closed.
pub async fn unmerged_in_group(db: &mut Conn, run: &StoredRun, repo: &str) -> Result<Option<Pull>> {
    sql!(
        "SELECT record FROM pulls WHERE loop_id = $1 AND state IN ('open', 'closed') AND pr_group = $2 AND repo = $3
          ORDER BY state DESC, id DESC LIMIT 1",
        run.loop_id,
        run.pr_group,
        repo
    )
    .optional(db)
    .await
}

/// Lists the pull requests of a run's group that have been merged or closed, newest first.
pub async fn ended_in_group(db: &mut Conn, run: &StoredRun, repo: &str) -> Result<Vec<Pull>> {
    sql!(
        "SELECT record FROM pulls WHERE loop_id = $1 AND state IN ('merged', 'closed') AND pr_group = $2 AND repo = $3
          ORDER BY id DESC",
        run.loop_id,
        run.pr_group,
        repo
    )
    .all(db)
    .await
}

/// Finds an unmerged pull request that holds this change, or once held it.
pub async fn with_change(db: &mut Conn, loop_id: LoopId, repo: &str, change: PullChange<'_>) -> Result<Option<Pull>> {
    sql!(
        "SELECT record FROM pulls WHERE loop_id = $1 AND repo = $2 AND target = $3 AND state <> 'merged'
          AND fingerprints LIKE '%' || $4 || '%'",
        loop_id,
        repo,
        change.target,
        change.fingerprint
    )
    .optional(db)
    .await
}

pub async fn group_of_open(db: &mut Conn, loop_id: LoopId, repo: &str, number: u64) -> Result<Option<String>> {
    sql!(
        "SELECT pr_group FROM pulls WHERE loop_id = $1 AND state = 'open' AND repo = $2 AND number = $3",
        loop_id,
        repo,
        number
    )
    .optional(db)
    .await
}

/// Lists the pull requests that a loop has open in a repository.
pub async fn open_in(db: &mut Conn, loop_id: LoopId, repo: &str) -> Result<Vec<StoredPull>> {
    sql!(format!("{STORED} WHERE loop_id = $1 AND state = 'open' AND repo = $2"), loop_id, repo).all(db).await
}

/// Gives a pull request the new address of its repository, which the name of its group may hold too.
pub async fn move_to(tx: &mut Tx, mut pull: Pull, new: &str) -> Result<()> {
    let old = std::mem::replace(&mut pull.repo, new.to_owned());
    sql!(
        "UPDATE pulls SET record = $2, repo = $4, pr_group = REPLACE(pr_group, $3, $4) WHERE id = $1",
        pull.id,
        pull,
        old,
        new
    )
    .run(tx)
    .await
}

/// Gives the branch that a pull request was opened for.
pub async fn target(db: &mut Conn, id: PullId) -> Result<String> {
    sql!("SELECT target FROM pulls WHERE id = $1", id).one(db).await
}

pub async fn first_parent(db: &mut Conn, id: PullId) -> Result<String> {
    sql!("SELECT first_parent FROM pulls WHERE id = $1", id).one(db).await
}

/// Adds the fingerprint that the whole pull request has after a further commit.
pub async fn add_fingerprint(store: &Store, id: PullId, fingerprint: &str) -> Result<()> {
    sql!("UPDATE pulls SET fingerprints = fingerprints || ' ' || $2 WHERE id = $1", id, fingerprint)
        .run_alone(store)
        .await
}

/// Deletes a pull request that was never opened, unless its run is being delivered again.
pub async fn delete_unopened(tx: &mut Tx, id: PullId) -> Result<()> {
    sql!(
        "DELETE FROM pulls WHERE id = $1 AND state = 'opening'
          AND (SELECT status FROM runs WHERE runs.id = opened_by) = 'finished'",
        id
    )
    .run(tx)
    .await
}

pub async fn delete_unopened_of_run(tx: &mut Tx, loop_id: LoopId, run: RunId) -> Result<()> {
    sql!("DELETE FROM pulls WHERE loop_id = $1 AND state = 'opening' AND opened_by = $2", loop_id, run).run(tx).await
}

pub async fn list(db: &mut Conn, loop_id: LoopId, page: &Page) -> Result<Listing<Pull>> {
    sql!("SELECT record FROM pulls WHERE loop_id = $1", loop_id).page(db, "id", page).await
}

/// Lists the open pull requests of all loops that the viewer may see.
pub async fn list_open(db: &mut Conn, viewer: Viewer, page: &Page) -> Result<Listing<Pull>> {
    sql!(
        "SELECT record FROM pulls JOIN loops ON loops.id = loop_id
         WHERE pulls.project_id = $1 AND pulls.state = 'open' AND COALESCE(private_to, $2) = $2",
        viewer.project,
        viewer.actor
    )
    .page(db, "pulls.id", page)
    .await
}

pub async fn all(db: &mut Conn, loop_id: LoopId) -> Result<Vec<Pull>> {
    sql!("SELECT record FROM pulls WHERE loop_id = $1", loop_id).all(db).await
}

/// Lists a loop's open pull requests, and then the latest that were closed.
pub async fn unmerged(db: &mut Conn, loop_id: LoopId) -> Result<Vec<Pull>> {
    sql!("SELECT record FROM pulls WHERE loop_id = $1 AND state IN ('open', 'closed') ORDER BY state DESC, id DESC LIMIT 30", loop_id).all(db).await
}

pub async fn count_by_state(db: &mut Conn, loop_id: LoopId) -> Result<Vec<(PullState, u64)>> {
    sql!("SELECT state, COUNT(*) FROM pulls WHERE loop_id = $1 GROUP BY state", loop_id).all(db).await
}

pub async fn due(db: &mut Conn, now: Timestamp) -> Result<Vec<StoredPull>> {
    let due =
        "SELECT pulls.*, record AS pull, project_id AS home FROM pulls WHERE look_at IS NOT NULL AND look_at <= $1";
    sql!(first_of_each_project(due, "look_at"), now).all_readable(db).await
}

pub async fn schedule(store: &Store, id: PullId, next: Option<Timestamp>) -> Result<()> {
    sql!("UPDATE pulls SET look_at = $2 WHERE id = $1", id, next).run_alone(store).await
}

/// Which pull requests are to be looked at at once.
pub enum Wake<'a> {
    /// All of a project's that are still followed.
    Project(ProjectId),
    OpenInRepo(ProjectId, &'a str),
    Numbered(ProjectId, &'a str, u64),
    OpenOfLoop(LoopId),
    LiveInGroup(LoopId, &'a str),
}

pub async fn wake(tx: &mut Tx, which: Wake<'_>) -> Result<()> {
    let update = |condition: &str| sql!(format!("UPDATE pulls SET look_at = 0 WHERE {condition}"));
    let update = match which {
        Wake::Project(project) => update("project_id = $1 AND look_at IS NOT NULL").bind(&project),
        Wake::OpenInRepo(project, repo) => {
            update("state = 'open' AND project_id = $1 AND repo = $2").bind(&project).bind(repo)
        }
        Wake::Numbered(project, repo, number) => {
            update("project_id = $1 AND repo = $2 AND number = $3").bind(&project).bind(repo).bind(&number)
        }
        Wake::OpenOfLoop(loop_id) => update("loop_id = $1 AND state = 'open'").bind(&loop_id),
        Wake::LiveInGroup(loop_id, group) => {
            update("loop_id = $1 AND state IN ('opening', 'open') AND pr_group = $2").bind(&loop_id).bind(group)
        }
    };
    update.run(tx).await
}
