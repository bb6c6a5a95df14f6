//! Choosing the repository in which a project keeps loop files, and reading what is known of it.

use std::path::Path;

use rondo_core::{
    catalog::skills::{FILE, SkillFrontMatter},
    definition::repo_key,
    identity::access::{Caller, Denied, KeyScope},
    ids::ProjectId,
    loops::{Loop, repository::Repository},
    problem::Problem,
    run::Base,
    text,
};
use rondo_store as store;
use rondo_store::{Conn, loops::repositories};

use super::{files::fetch_head, sync};
use crate::{
    App, Result,
    base::audit,
    resources::{
        forges::{ForgeClient, mirror_of},
        skill_files,
    },
};

pub async fn find(app: &App, caller: &Caller) -> Result<Repository> {
    caller.needs(KeyScope::Read)?;
    load(app, caller.project).await
}

/// Gives the address of the project's repository, if it has one, to a caller who is making a loop.
pub async fn address(app: &App, caller: &Caller) -> Result<Option<String>> {
    Ok(repositories::find(&mut app.read(), caller.project).await?.map(|repository| repository.repo))
}

/// Only an admin may choose one, because whoever can push there can then make loops. One that cannot be read is
/// refused, and the project keeps what it had. A project has one repository, so another is refused while that has
/// loops, unless it `replaces` those.
pub async fn set(app: &App, caller: &Caller, repo: &str, replaces: bool) -> Result<Repository> {
    caller.needs(KeyScope::Admin)?;
    let client = ForgeClient::find(app, caller.project, repo).await?;
    if let Err(error) = fetch_head(app, caller.project, client.as_ref(), repo).await {
        let unreadable =
            |error| Problem::new(text::one_line(&format!("{error:#}"), 500), "check it and its connection");
        return Err(Denied::from(error.downcast::<Problem>().unwrap_or_else(unreadable).at_key("repo")).into());
    }
    let mut tx = app.write(caller.project).await?;
    let known =
        repositories::find(&mut tx, caller.project).await?.filter(|known| repo_key(&known.repo) == repo_key(repo));
    if known.is_none() && !replaces {
        check_no_loop_is_lost(&mut tx, caller.project).await?;
    }
    repositories::save(
        &mut tx,
        caller.project,
        &known.unwrap_or(Repository { repo: repo.to_owned(), ..Repository::default() }),
    )
    .await?;
    audit::record(&mut tx, caller, "repository.save", repo, app.now()).await?;
    tx.commit().await?;
    sync::sync(app, caller.project, true).await?;
    load(app, caller.project).await
}

async fn check_no_loop_is_lost(db: &mut Conn, project: ProjectId) -> Result<()> {
    let mut loops = store::loops::declared(db, project).await?;
    loops.retain(|loop_| loop_.state.declared.is_some() && !loop_.state.is_archived());
    let Some(current) = repositories::find(db, project).await?.filter(|_| !loops.is_empty()) else { return Ok(()) };
    let names: Vec<&str> = loops.iter().map(|loop_| loop_.definition.name.as_str()).collect();
    Err(Denied::Conflict(format!(
        "the project keeps its loops in {}, and another repository would remove these: {}; keep them by running \
         `rondo sync --off` first, or remove them with `--replace`",
        current.repo,
        text::one_line(&names.join(", "), 1000)
    ))
    .into())
}

/// The repository's loops stay as they are, and become the caller's to edit.
pub async fn unset(app: &App, caller: &Caller) -> Result<()> {
    caller.needs(KeyScope::Admin)?;
    let mut tx = app.write(caller.project).await?;
    let repo = repositories::delete(&mut tx, caller.project).await?.ok_or(Denied::NotFound("repository"))?;
    for mut loop_ in store::loops::declared(&mut tx, caller.project).await? {
        if !loop_.state.is_archived() {
            loop_.state.left_repository = loop_.state.declared.take().map(|_| repo.clone());
            loop_.state.pending_move = None;
            loop_.state.ownership.owner.get_or_insert(caller.actor);
            store::loops::save(&mut tx, &loop_).await?;
        }
    }
    audit::record(&mut tx, caller, "repository.delete", repo, app.now()).await?;
    Ok(tx.commit().await?)
}

pub async fn sync_now(app: &App, caller: &Caller) -> Result<Repository> {
    caller.needs(KeyScope::Write)?;
    sync::sync(app, caller.project, true).await?;
    load(app, caller.project).await
}

/// It asks the forge, and so also shows that a connection reaches the repository.
pub async fn default_branch(app: &App, project: ProjectId, repo: &str) -> Result<String> {
    Ok(ForgeClient::require(app, project, repo).await?.api.default_branch().await?)
}

/// Gives the default branch of a loop's first repository, if a connection serves that and its forge answers.
pub async fn default_branch_of_loop(app: &App, loop_: &Loop) -> Result<Option<String>> {
    let Some(first) = loop_.definition.repos.first() else { return Ok(None) };
    Ok(match synced_repository_of(app, loop_).await? {
        Some(synced) => synced.branch,
        None => default_branch(app, loop_.home.project(), &first.repo).await.ok(),
    })
}

/// Gives the name and description of a skill in the project's own repository, as that was last synced.
pub async fn skill_heading(app: &App, loop_: &Loop, folder: &Path, name: Option<&str>) -> Option<SkillFrontMatter> {
    let synced = synced_repository_of(app, loop_).await.ok()??;
    let base = Base { commit: synced.commit?, ..mirror_of(loop_.home.project(), [synced.repo.as_str()]) };
    let file = skill_files::locate(&app.mirrors, &base, folder, name).await.ok()?.join(FILE);
    SkillFrontMatter::parse(&app.mirrors.read(&base, &file.to_string_lossy()).await.ok()?).ok()
}

/// Gives the project's repository, if it is also the loop's first.
async fn synced_repository_of(app: &App, loop_: &Loop) -> Result<Option<Repository>> {
    let first = loop_.definition.repos.first().map(|first| repo_key(&first.repo));
    Ok(repositories::find(&mut app.read(), loop_.home.project())
        .await?
        .filter(|own| Some(repo_key(&own.repo)) == first))
}

async fn load(app: &App, project: ProjectId) -> Result<Repository> {
    Ok(repositories::find(&mut app.read(), project).await?.ok_or(Denied::NotFound("repository"))?)
}
