//! Loops, archived ones too.

use axum::{Extension, Json, extract::State, http::StatusCode};
use rondo_compat::tessl::{self, Detail, Home, Surroundings};
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    catalog::Directory,
    definition::{ForgeKind, SkillRef},
    loops::{Loop, Order},
    skills::Heading,
};
use rondo_engine::Service;
use serde_json::{Value, json};

use super::conventions::{Answer, Asked, Body, Error, WithStatus, resource};
use crate::{App, extract::id};

pub(super) async fn list(State(service): App, asked: Asked) -> Answer {
    let store = service.store();
    let mut data = Vec::new();
    let found = store.loops(&asked.caller, asked.filter("key"), &asked.page(&["key"])?).await?;
    let directory = store.directory(&asked.caller).await?;
    for one in &found.items {
        data.push(view(&service, &asked.caller, one, &directory, false).await?);
    }
    Ok(asked.many(data, found.has_more))
}

pub(super) async fn create(State(service): App, asked: Asked, Body(body): Body) -> WithStatus {
    asked.caller.needs(KeyScope::Write)?;
    let project = Some(&body["projectId"]).filter(|id| !id.is_null());
    asked.check_project(project.map(|id| id.as_str().map_or(id.to_string(), str::to_owned)).as_deref())?;
    let store = service.store();
    let caller = &asked.caller;
    let own = store.stored_repository(caller.project).await?.map(|own| own.repo);
    let directory = store.directory(caller).await?;
    let repo = body["repoUrl"].as_str().or(own.as_deref()).filter(|repo| !repo.is_empty());
    let made = service
        .create_loop(caller, tessl::create(&body, &directory, &home(repo, &directory))?)
        .await
        .map_err(in_their_words)?;
    Ok((StatusCode::CREATED, asked.one(view(&service, caller, &made, &directory, true).await?)))
}

pub(super) async fn show(State(service): App, asked: Asked) -> Answer {
    answer(&service, &asked, &service.store().find_loop(&asked.caller, id(&asked.id, "loop")?).await?).await
}

pub(super) async fn update(State(service): App, asked: Asked, Body(body): Body) -> Answer {
    let directory = service.store().directory(&asked.caller).await?;
    let edit = |of: &Loop| {
        tessl::update(
            &body,
            of,
            &directory,
            &home(of.definition.repos.first().map(|first| first.repo.as_str()), &directory),
        )
    };
    answer(&service, &asked, &service.edit_loop(&asked.caller, id(&asked.id, "loop")?, edit).await?).await
}

pub(super) async fn order(State(service): App, asked: Asked, Extension(order): Extension<Order>) -> Answer {
    answer(&service, &asked, &service.order(&asked.caller, id(&asked.id, "loop")?, order, None).await?).await
}

pub(super) async fn archive(State(service): App, asked: Asked) -> Result<StatusCode, Error> {
    service.retire_loop(&asked.caller, id(&asked.id, "loop")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn move_to_repo(State(service): App, asked: Asked) -> Answer {
    let moved = service.move_loop(&asked.caller, id(&asked.id, "loop")?).await?;
    let mut warnings = vec!["The loop becomes a file in .rondo, because tessl.json cannot hold its limits and checks."];
    let directory = service.store().directory(&asked.caller).await?;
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

pub(super) fn in_their_words(error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<Denied>() {
        Ok(Denied::Invalid(problems)) => {
            Denied::Invalid(problems.into_iter().map(tessl::in_their_words).collect()).into()
        }
        Ok(other) => other.into(),
        Err(error) => error,
    }
}

async fn answer(service: &Service, asked: &Asked, of: &Loop) -> Result<Json<Value>, Error> {
    Ok(asked.one(match asked.caller.may_read(&of.state.ownership) {
        true => view(service, &asked.caller, of, &service.store().directory(&asked.caller).await?, true).await?,
        false => resource("loop", of.id, json!({})),
    }))
}

async fn view(
    service: &Service,
    caller: &Caller,
    of: &Loop,
    directory: &Directory,
    is_detail: bool,
) -> Result<Value, Error> {
    let store = service.store();
    let equipment = &of.definition.equipment;
    let mut default_branch = None;
    let uploaded = async |name: &str, version: Option<&str>| {
        let found = store.find_skill(caller, name, version).await?;
        anyhow::Ok(found.map(|found| Heading { name: found.name, description: found.description }))
    };
    let skill = match equipment.skills.first().filter(|_| equipment.has_task_skill) {
        Some(SkillRef::Named { name, version }) => uploaded(name, version.as_deref()).await?,
        Some(SkillRef::Published { name, .. }) => uploaded(name, None).await?,
        Some(SkillRef::Repository { folder, name }) if is_detail => {
            default_branch = service.known_default_branch(of).await?;
            service.skill_heading(of, folder, name.as_deref()).await
        }
        Some(SkillRef::Repository { .. } | SkillRef::Bundle { .. }) | None => None,
    };
    let creator = store.user(of.state.ownership.creator).await?;
    let around = Surroundings {
        org: &caller.org,
        directory,
        creator: creator.as_ref().map(|user| user.name.as_str()),
        runs: store.count_runs(of).await?,
        open_findings: store.count_open_findings(of.id).await?,
        skill,
        detail: is_detail.then_some(Detail { default_branch }),
    };
    Ok(resource("loop", of.id, tessl::describe(of, &around)))
}
