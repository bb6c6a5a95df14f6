//! Loops, archived ones too.

use axum::{Extension, Json, extract::State, http::StatusCode};
use rondo_app::{
    App,
    catalog::{environments, skills},
    identity::users,
    loops::{self, LoopFilter, trends},
    repository,
};
use rondo_compat::tessl::{self, Detail, Home, Surroundings};
use rondo_core::{
    catalog::{Directory, skills::SkillFrontMatter},
    definition::SkillRef,
    events::ForgeKind,
    identity::access::{Caller, Denied, KeyScope},
    loops::{Loop, LoopCommand},
};
use serde_json::{Value, json};

use super::conventions::{Answer, Asked, Body, Error, WithStatus, resource};
use crate::extract::id;

pub(super) async fn list(State(app): State<App>, asked: Asked) -> Answer {
    let mut data = Vec::new();
    let found = loops::list(
        &app,
        &asked.caller,
        asked.filter("key").map_or(LoopFilter::All, LoopFilter::Named),
        &asked.page(&["key"])?,
    )
    .await?;
    let directory = environments::directory(&app, &asked.caller).await?;
    for one in &found.items {
        data.push(view(&app, &asked.caller, one, &directory, false).await?);
    }
    Ok(asked.many(data, found.has_more))
}

pub(super) async fn create(State(app): State<App>, asked: Asked, Body(body): Body) -> WithStatus {
    asked.caller.needs(KeyScope::Write)?;
    let project = Some(&body["projectId"]).filter(|id| !id.is_null());
    asked.check_project(project.map(|id| id.as_str().map_or(id.to_string(), str::to_owned)).as_deref())?;
    let caller = &asked.caller;
    let own = repository::address(&app, caller).await?;
    let directory = environments::directory(&app, caller).await?;
    let repo = body["repoUrl"].as_str().or(own.as_deref()).filter(|repo| !repo.is_empty());
    let made = loops::create(&app, caller, tessl::create(&body, &directory, &home(repo, &directory))?)
        .await
        .map_err(in_their_words)?;
    Ok((StatusCode::CREATED, asked.one(view(&app, caller, &made, &directory, true).await?)))
}

pub(super) async fn show(State(app): State<App>, asked: Asked) -> Answer {
    answer(&app, &asked, &loops::find(&app, &asked.caller, id(&asked.id, "loop")?).await?).await
}

pub(super) async fn update(State(app): State<App>, asked: Asked, Body(body): Body) -> Answer {
    let directory = environments::directory(&app, &asked.caller).await?;
    let edit = |of: &Loop| {
        tessl::update(
            &body,
            of,
            &directory,
            &home(of.definition.repos.first().map(|first| first.repo.as_str()), &directory),
        )
    };
    answer(&app, &asked, &loops::edit(&app, &asked.caller, id(&asked.id, "loop")?, edit).await?).await
}

pub(super) async fn order(State(app): State<App>, asked: Asked, Extension(order): Extension<LoopCommand>) -> Answer {
    answer(&app, &asked, &loops::command_and_wait(&app, &asked.caller, id(&asked.id, "loop")?, order, None).await?)
        .await
}

pub(super) async fn archive(State(app): State<App>, asked: Asked) -> Result<StatusCode, Error> {
    loops::retire(&app, &asked.caller, id(&asked.id, "loop")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn move_to_repo(State(app): State<App>, asked: Asked) -> Answer {
    let moved = repository::move_loop(&app, &asked.caller, id(&asked.id, "loop")?).await?;
    let mut warnings = vec!["The loop becomes a file in .rondo, because tessl.json cannot hold its limits and checks."];
    let directory = environments::directory(&app, &asked.caller).await?;
    let environment = directory.environment_named(&moved.definition.keys()["environment"]);
    warnings.extend(
        environment
            .filter(|it| it.is_private)
            .map(|_| "Its environment is private, and must be shared for it to run from there."),
    );
    let attributes =
        json!({"pullRequestUrl": moved.state.pending_move.map(|pending| pending.url), "warnings": warnings});
    Ok(asked.one(resource("loop", moved.id, attributes)))
}

pub(super) fn home<'a>(repo: Option<&'a str>, directory: &Directory) -> Home<'a> {
    Home {
        repo,
        forge: repo.and_then(|repo| directory.serving(repo)).map_or(ForgeKind::Github, |(_, forge, _)| forge.kind),
    }
}

pub(super) fn in_their_words(error: rondo_app::Error) -> anyhow::Error {
    match anyhow::Error::from(error).downcast::<Denied>() {
        Ok(Denied::Invalid(problems)) => {
            Denied::Invalid(problems.into_iter().map(tessl::in_their_words).collect()).into()
        }
        Ok(other) => other.into(),
        Err(error) => error,
    }
}

async fn answer(app: &App, asked: &Asked, of: &Loop) -> Result<Json<Value>, Error> {
    Ok(asked.one(match asked.caller.may_read(&of.state.ownership) {
        true => view(app, &asked.caller, of, &environments::directory(&app, &asked.caller).await?, true).await?,
        false => resource("loop", of.id, json!({})),
    }))
}

async fn view(app: &App, caller: &Caller, of: &Loop, directory: &Directory, is_detail: bool) -> Result<Value, Error> {
    let equipment = &of.definition.equipment;
    let mut default_branch = None;
    let uploaded = async |name: &str, version: Option<&str>| {
        let found = skills::find(&app, caller, name, version).await?;
        anyhow::Ok(found.map(|found| SkillFrontMatter { name: found.name, description: found.description }))
    };
    let skill = match equipment.skills.first().filter(|_| equipment.has_task_skill) {
        Some(SkillRef::Named { name, version }) => uploaded(name, version.as_deref()).await?,
        Some(SkillRef::Published { name, .. }) => uploaded(name, None).await?,
        Some(SkillRef::Repository { folder, name }) if is_detail => {
            default_branch = repository::default_branch_of_loop(&app, of).await?;
            repository::skill_heading(&app, of, folder, name.as_deref()).await
        }
        Some(SkillRef::Repository { .. } | SkillRef::Bundle { .. }) | None => None,
    };
    let creator = users::behind(&app, of.state.ownership.creator).await?;
    let around = Surroundings {
        org: &caller.org,
        directory,
        creator: creator.as_ref().map(|user| user.name.as_str()),
        runs: trends::count_runs(&app, of).await?,
        open_findings: trends::count_open_findings(&app, of).await?,
        skill,
        detail: is_detail.then_some(Detail { default_branch }),
    };
    Ok(resource("loop", of.id, tessl::describe(of, &around)))
}
