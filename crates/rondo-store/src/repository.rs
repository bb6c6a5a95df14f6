//! The repository that a project keeps loops in, and the pull requests that move a loop there.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Action, Caller, Denied, KeyScope, Visibility},
    definition::repo_key,
    history::Move,
    ids::{LoopId, ProjectId},
    loops::Loop,
    problem::Problem,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use crate::{
    Store, audit,
    columns::{Columns, number},
    edits, loops,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Repository {
    pub repo: String,
    /// Of the default branch, as it was last read.
    pub commit: Option<String>,
    pub branch: Option<String>,
    #[schemars(with = "Option<String>")]
    pub synced_at: Option<Timestamp>,
    /// Why it could not be read at the last try.
    pub error: Option<String>,
    /// Each keeps its file from changing anything.
    pub problems: Vec<FileProblem>,
    /// What loops lack. Their fires are refused until it is supplied.
    pub warnings: Vec<FileProblem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileProblem {
    pub file: String,
    #[serde(flatten)]
    pub problem: Problem,
}

impl Store {
    pub async fn repository(&self, caller: &Caller) -> Result<Repository> {
        caller.needs(KeyScope::Read)?;
        Ok(self.stored_repository(caller.project).await?.ok_or(Denied::NotFound("repository"))?)
    }

    /// For the server's own use: it checks no rights.
    pub async fn stored_repository(&self, project: ProjectId) -> Result<Option<Repository>> {
        load(&mut *self.reader.acquire().await?, project).await
    }

    /// For admins only, because whoever can push there can then make loops.
    pub async fn set_repository(&self, caller: &Caller, repo: &str, now: Timestamp) -> Result<()> {
        caller.needs(KeyScope::Admin)?;
        let mut tx = self.write().await?;
        let known = load(&mut tx, caller.project).await?.filter(|known| repo_key(&known.repo) == repo_key(repo));
        save(&mut tx, caller.project, &known.unwrap_or(Repository { repo: repo.to_owned(), ..Repository::default() }))
            .await?;
        audit::record(&mut tx, caller, "repository.save", repo, now).await?;
        Ok(tx.commit().await?)
    }

    /// Its loops stay as they are, and become the caller's to edit.
    pub async fn unset_repository(&self, caller: &Caller, now: Timestamp) -> Result<()> {
        caller.needs(KeyScope::Admin)?;
        let mut tx = self.write().await?;
        let delete =
            sqlx::query("DELETE FROM repositories WHERE project_id = $1 RETURNING repo").bind(number(caller.project));
        let repo = delete.fetch_optional(&mut *tx).await?.ok_or(Denied::NotFound("repository"))?.text("repo")?;
        for mut freed in declared(&mut tx, caller.project).await?.into_iter().filter(|it| !it.state.is_archived()) {
            freed.state.left_repository = freed.state.declared.take().map(|_| repo.clone());
            freed.state.pending_move = None;
            freed.state.ownership.owner.get_or_insert(caller.actor);
            loops::save(&mut tx, &freed).await?;
        }
        audit::record(&mut tx, caller, "repository.delete", repo, now).await?;
        Ok(tx.commit().await?)
    }

    pub async fn due_repositories(&self, now: Timestamp) -> Result<Vec<ProjectId>> {
        let query = sqlx::query("SELECT project_id FROM repositories WHERE look_at <= $1 ORDER BY look_at LIMIT 100");
        query.bind(now.as_millisecond()).fetch_all(&self.reader).await?.iter().map(Columns::project).collect()
    }

    /// To be called before a look, so that a push which comes during it brings another.
    pub async fn sync_again_at(&self, project: ProjectId, next: Timestamp) -> Result<()> {
        let update = sqlx::query("UPDATE repositories SET look_at = $2 WHERE project_id = $1");
        self.write_alone(update.bind(number(project)).bind(next.as_millisecond())).await
    }

    /// The loop, if the caller may move it or is moving it already.
    pub async fn movable(&self, caller: &Caller, id: LoopId) -> Result<Loop> {
        caller.needs(KeyScope::Write)?;
        let found = loops::find(&mut *self.reader.acquire().await?, caller, id, Action::Use).await?;
        if found.state.pending_move.is_none() {
            edits::check_editable(&found.state)?;
        }
        caller.may(Action::Edit, &found.state.ownership)?;
        if found.state.ownership.visibility == Visibility::Personal {
            bail!(Denied::Conflict("a loop in the repository is the team's; make it so first".into()));
        }
        Ok(found)
    }

    /// `moved` is the loop as the pull request has it.
    pub async fn record_move(&self, caller: &Caller, moved: &Loop, pending: Move, now: Timestamp) -> Result<Loop> {
        let mut tx = self.write().await?;
        let mut current = loops::load(&mut tx, moved.id).await?;
        if current.revision != moved.revision {
            bail!(Denied::Conflict(format!("the loop was edited meanwhile; close {}, and move it again", pending.url)));
        }
        current.state.pending_move = Some(pending);
        loops::save(&mut tx, &current).await?;
        audit::record(&mut tx, caller, "loop.move", moved.id, now).await?;
        tx.commit().await?;
        Ok(current)
    }

    pub async fn pending_moves(&self, project: ProjectId) -> Result<Vec<(LoopId, Move)>> {
        let query = sqlx::query(
            r#"SELECT * FROM loops WHERE project_id = $1 AND declared_as IS NOT NULL AND state LIKE '%"pending_move":{%'"#,
        );
        let rows = query.bind(number(project)).fetch_all(&self.reader).await?;
        let all = rows.iter().map(loops::read).collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().filter_map(|it| Some((it.id, it.state.pending_move?))).collect())
    }

    pub async fn forget_move(&self, id: LoopId) -> Result<()> {
        let mut tx = self.write().await?;
        let mut staying = loops::load(&mut tx, id).await?;
        staying.state.pending_move = None;
        loops::save(&mut tx, &staying).await?;
        Ok(tx.commit().await?)
    }
}

/// The loops that the repository has, has had, or is about to have. Oldest first.
pub(crate) async fn declared(db: &mut AnyConnection, project: ProjectId) -> Result<Vec<Loop>> {
    let query = sqlx::query("SELECT * FROM loops WHERE project_id = $1 AND declared_as IS NOT NULL ORDER BY id");
    query.bind(number(project)).fetch_all(db).await?.iter().map(loops::read).collect()
}

pub(crate) async fn wake(db: &mut AnyConnection, project: ProjectId, repo: &str) -> Result<()> {
    let update = sqlx::query("UPDATE repositories SET look_at = 0 WHERE project_id = $1 AND repo = $2");
    Ok(update.bind(number(project)).bind(repo).execute(db).await.map(drop)?)
}

pub(crate) async fn load(db: &mut AnyConnection, project: ProjectId) -> Result<Option<Repository>> {
    let query = sqlx::query("SELECT record FROM repositories WHERE project_id = $1").bind(number(project));
    query.fetch_optional(db).await?.map(|row| row.json("record")).transpose()
}

pub(crate) async fn save(db: &mut AnyConnection, project: ProjectId, saved: &Repository) -> Result<()> {
    let upsert = sqlx::query(
        "INSERT INTO repositories (project_id, repo, record, look_at) VALUES ($1, $2, $3, 0)
         ON CONFLICT (project_id) DO UPDATE SET repo = $2, record = $3",
    );
    let upsert = upsert.bind(number(project)).bind(repo_key(&saved.repo)).bind(serde_json::to_string(saved)?);
    Ok(upsert.execute(db).await.map(drop)?)
}
