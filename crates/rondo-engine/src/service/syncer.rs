//! Keeps a project's loops as the default branch of its repository has them. A push only makes it look sooner.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rondo_compat::tessl::{self, Home, MANIFEST};
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    definition::{Definition, ForgeKind, LoopFile, repo_key},
    ids::ProjectId,
    loops::Loop,
    problem::Problem,
    pulls::PullState,
    run::Base,
    skills::{FILE, Heading},
    text,
};
use rondo_forge::Unavailable;
use rondo_store::{Declaration, ReadFile, Repository, Snapshot};
use serde_json::json;

use super::{Service, follower::SELDOM};
use crate::{reach::Reach, repos::mirror_of, skills};

pub(super) const FOLDER: &str = ".rondo";
/// For a repository that no connection serves, and after a failure.
const USUAL_PAUSE: Duration = Duration::from_mins(1);
const MOST_FILES: usize = 1000;

pub(super) async fn sync_due(service: Arc<Service>) -> Result<Option<Timestamp>> {
    for project in service.store().due_repositories(service.now()).await? {
        let errand = service.clone();
        service.run_errand(format!("sync {}", project.0), async move { errand.sync(project, false).await });
    }
    Ok(None)
}

impl Service {
    /// One that cannot be read is refused, and the project keeps what it had.
    pub async fn set_repository(&self, caller: &Caller, repo: &str) -> Result<Repository> {
        caller.needs(KeyScope::Admin)?;
        let reach = self.engine.reach(caller.project, repo).await?;
        if let Err(error) = self.fetch_head(caller.project, reach.as_ref(), repo).await {
            bail!(Denied::from(match error.downcast::<Problem>() {
                Ok(problem) => problem.at_key("repo"),
                Err(error) => Problem::new(text::one_line(&format!("{error:#}"), 500), "check it and its connection")
                    .at_key("repo"),
            }));
        }
        self.store().set_repository(caller, repo, self.now()).await?;
        self.sync_and_show(caller.project).await
    }

    pub async fn sync_now(&self, caller: &Caller) -> Result<Repository> {
        caller.needs(KeyScope::Write)?;
        self.sync_and_show(caller.project).await
    }

    /// It asks the forge, and so also shows that a connection reaches the repository.
    pub async fn default_branch(&self, project: ProjectId, repo: &str) -> Result<String> {
        self.engine.must_reach(project, repo).await?.api.default_branch().await
    }

    /// Of the loop's first repository, if a connection serves that and its forge answers.
    pub async fn known_default_branch(&self, of: &Loop) -> Result<Option<String>> {
        let Some(first) = of.definition.repos.first() else { return Ok(None) };
        Ok(
            match self
                .store()
                .stored_repository(of.project)
                .await?
                .filter(|own| repo_key(&own.repo) == repo_key(&first.repo))
            {
                Some(synced) => synced.branch,
                None => self.default_branch(of.project, &first.repo).await.ok(),
            },
        )
    }

    /// That of a skill in the project's own repository, as it was last synced.
    pub async fn skill_heading(&self, of: &Loop, folder: &Path, name: Option<&str>) -> Option<Heading> {
        let synced = self.store().stored_repository(of.project).await.ok()??;
        let first = of.definition.repos.first()?;
        let commit = synced.commit.filter(|_| repo_key(&synced.repo) == repo_key(&first.repo))?;
        let mirrors = &self.engine.mirrors;
        let base = Base { commit, ..mirror_of(of.project, [synced.repo.as_str()]) };
        let file = skills::locate(mirrors, &base, folder, name).await.ok()?.join(FILE);
        Heading::parse(&mirrors.read(&base, &file.to_string_lossy()).await.ok()?).ok()
    }

    pub(super) async fn fetch_head(&self, project: ProjectId, reach: Option<&Reach>, repo: &str) -> Result<Base> {
        let base = mirror_of(project, [repo]);
        let commit = self.engine.mirrors.fetch_from(&base, &self.engine.remote(reach, repo).await?, "HEAD").await?;
        Ok(Base { commit: commit.with_context(|| format!("{repo} has no commit on its default branch"))?, ..base })
    }

    async fn sync_and_show(&self, project: ProjectId) -> Result<Repository> {
        self.sync(project, true).await?;
        Ok(self.store().stored_repository(project).await?.ok_or(Denied::NotFound("repository"))?)
    }

    /// What keeps the repository from being read is recorded, and is no error here.
    async fn sync(&self, project: ProjectId, is_forced: bool) -> Result<()> {
        // Or an older commit could be applied after a newer one.
        let _turn = self.turn(&format!("sync-{}", project.0)).await?;
        let store = self.store();
        let Some(known) = store.stored_repository(project).await? else { return Ok(()) };
        let reach = self.engine.reach(project, &known.repo).await?;
        let pause = reach.as_ref().map_or(USUAL_PAUSE, |reach| reach.api.forge().poll.unwrap_or(SELDOM));
        store.sync_again_at(project, self.now() + pause).await?;
        if let Err(error) = self.nudging(self.look(project, &known, reach.as_ref(), is_forced).await) {
            store.sync_again_at(project, self.after_failure(&error, pause.min(USUAL_PAUSE).try_into()?)).await?;
            let cause = text::one_line(&format!("{error:#}"), 1000);
            store.record_sync_error(project, cause, !error.is::<Unavailable>(), self.now()).await?;
        }
        Ok(())
    }

    async fn look(&self, project: ProjectId, known: &Repository, reach: Option<&Reach>, is_forced: bool) -> Result<()> {
        // Asked first, so that the commit which is fetched has all that were merged.
        let mut ended = Vec::new();
        for (id, pending) in self.store().pending_moves(project).await? {
            let state = match reach
                .filter(|reach| repo_key(&pending.url).starts_with(&format!("{}/", repo_key(&reach.api.url()))))
            {
                Some(reach) => reach.api.pull(pending.number).await?.state,
                None => PullState::Closed,
            };
            ended.extend((state != PullState::Open).then_some(id));
        }
        let base = self.fetch_head(project, reach, &known.repo).await?;
        let has_doubts = known.error.is_some() || !known.problems.is_empty() || !known.warnings.is_empty();
        if is_forced || has_doubts || known.commit.as_ref() != Some(&base.commit) {
            let (branch, forge) = match reach {
                Some(Reach { api, .. }) => (Some(api.default_branch().await?), api.forge().kind),
                None => (None, ForgeKind::Github),
            };
            let files = self.declarations(&base, &Home { repo: Some(&known.repo), forge }).await?;
            let snapshot = Snapshot { repo: known.repo.clone(), commit: base.commit, branch, files };
            self.store().apply_snapshot(project, snapshot, &self.vetter(project).await?, self.now()).await?;
        }
        for id in ended {
            self.store().forget_move(id).await?;
        }
        Ok(())
    }

    async fn declarations(&self, base: &Base, home: &Home<'_>) -> Result<Vec<ReadFile>> {
        let mirrors = &self.engine.mirrors;
        let mut files = Vec::new();
        let mut paths = mirrors.paths(base, &[FOLDER, MANIFEST]).await?;
        paths.retain(|path| path == MANIFEST || stem(path).is_some());
        if paths.len() > MOST_FILES {
            bail!("{FOLDER} has {} loop files, and a project may have {MOST_FILES}", paths.len());
        }
        for path in paths {
            let read = match mirrors.read(base, &path).await {
                Ok(bytes) => declared_by(&path, &bytes, home),
                Err(error) => Err(vec![error.downcast::<Problem>()?]),
            };
            files.push((path, read));
        }
        Ok(files)
    }
}

/// Of a path that is a loop file's.
fn stem(path: &str) -> Option<&str> {
    let (stem, ending) = path.strip_prefix(FOLDER)?.strip_prefix('/')?.rsplit_once('.')?;
    (ending.eq_ignore_ascii_case("md") && !stem.contains('/') && !stem.eq_ignore_ascii_case("readme")).then_some(stem)
}

fn declared_by(path: &str, bytes: &[u8], home: &Home<'_>) -> Result<Vec<Declaration>, Vec<Problem>> {
    let Some(stem) = stem(path) else {
        let declaration = |tessl::Entry { definition, section, annotations }| Declaration {
            definition,
            section: Some(section.into()),
            annotations,
        };
        return Ok(tessl::read_manifest(bytes, home)?.into_iter().map(declaration).collect());
    };
    let mut keys = LoopFile::parse(bytes, stem)?.definition.keys().clone();
    if keys["repos"].is_null() {
        keys["repos"] = json!([home.repo]);
    }
    Ok(vec![Declaration { definition: Definition::from_json(keys)?, section: None, annotations: Default::default() }])
}
