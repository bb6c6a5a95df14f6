//! Moves a loop into its project's repository, by a pull request that adds its file. The sync after the merge does the rest.

use anyhow::{Result, bail};
use rondo_core::{
    access::{Caller, Denied},
    definition::{slug, write_file},
    history::Move,
    ids::LoopId,
    loops::Loop,
    markdown::inert,
    pulls::PullState,
    text,
};
use rondo_forge::NewPull;
use serde_json::json;

use super::{Service, syncer::FOLDER};
use crate::reach::Reach;

impl Service {
    /// Asking again gives the pull request that is open.
    pub async fn move_loop(&self, caller: &Caller, id: LoopId) -> Result<Loop> {
        let moved = self.store().movable(caller, id).await?;
        if moved.state.pending_move.is_some() {
            return Ok(moved);
        }
        let Some(home) = self.store().stored_repository(moved.project).await? else {
            bail!(Denied::Conflict("the project keeps no loops in a repository; `rondo sync REPO` names one".into()));
        };
        let Some(reach) = self.engine.reach(moved.project, &home.repo).await? else {
            bail!(Denied::Conflict(format!("no connection serves {}; commit what `rondo export` writes", home.repo)));
        };
        let pending = self.offer_file(&moved, &reach, &home.repo).await.map_err(|error| {
            Denied::Conflict(text::one_line(&format!("the pull request cannot be opened: {error:#}"), 1000))
        })?;
        self.store().record_move(caller, &moved, pending, self.now()).await
    }

    /// The same loop on the same commit gives the same branch, so a try that was cut short is taken up again.
    async fn offer_file(&self, moved: &Loop, reach: &Reach, repo: &str) -> Result<Move> {
        let mirrors = &self.engine.mirrors;
        let name = slug(&moved.definition.name);
        let mut keys = moved.definition.keys().clone();
        // A file with no `repos` would work on the repository that holds it.
        if keys["repos"].is_null() && moved.definition.worker.role.is_none() {
            keys["repos"] = json!([]);
        }
        let base = self.fetch_head(moved.project, Some(reach), repo).await?;
        let mut path = format!("{FOLDER}/{name}.md");
        if name.eq_ignore_ascii_case("readme") || !mirrors.paths(&base, &[&path]).await?.is_empty() {
            path = format!("{FOLDER}/{name}-{}.md", &moved.id.to_string()[28..]);
        }
        let title = format!("Keep the loop {name} in the repository");
        let commit = mirrors.add(&base, (&path, &write_file(&keys)?), &title, moved.created_at).await?;
        let branch = format!("rondo/move-{name}-{commit:.8}");
        mirrors.push(&base, &reach.remote().await?, &commit, &branch).await?;

        let body = format!(
            "Once this is merged, {} decides what the loop does, and it can no longer be edited through an API. It keeps \
             its id, its runs and its status as long as the file keeps its `name`.",
            inert(&path)
        );
        let opened = match reach.api.pull_from(&branch, moved.created_at).await? {
            Some(earlier) if earlier.state == PullState::Open => earlier,
            _ => {
                let target = &reach.api.default_branch().await?;
                reach
                    .api
                    .open_pull(NewPull { branch: &branch, target, title: &title, body: &body, is_draft: false })
                    .await?
            }
        };
        Ok(Move { number: opened.number, url: opened.url })
    }
}
