//! Making, reading, changing and deleting loops. A body is judged before its loop is looked for.

use axum::{Json, extract::State, http::StatusCode};
use rondo_compat::posthog::{Bundles, LoopBody, MOST_LOOPS, POOL, Refusal, describe};
use rondo_core::{
    access::{Action, Caller, Denied},
    catalog::Directory,
    loops::{Loop, LoopStatus},
    text,
};
use rondo_engine::Service;
use rondo_store::User;
use serde_json::{Value, json};

use super::{Answer, Body, Error, Measured, Member, Window};
use crate::{App, extract::id};

const LARGEST_UPLOAD: usize = 20 << 20;

pub(super) async fn list(State(service): App, Member(caller, _): Member, window: Window) -> Answer {
    let store = service.store();
    let (loops, count) = store.loops_from(&caller, window.offset, window.limit).await?;
    let directory = store.directory(&caller).await?;
    let mut results = Vec::new();
    for one in &loops {
        results.push(view(&service, one, &directory).await?);
    }
    let mut page = window.page(results, count);
    page["max_loops_per_team"] = MOST_LOOPS.into();
    page["total_loop_count"] = store.pool_size(&caller, POOL).await?.into();
    Ok(Json(page))
}

pub(super) async fn create(
    State(service): App,
    Member(caller, _): Member,
    Body(body): Body,
) -> Result<(StatusCode, Json<Value>), Error> {
    let directory = service.store().directory(&caller).await?;
    let edit = read(&service, &caller, &body, false, &directory).await?.create(&caller.name)?;
    Ok((StatusCode::CREATED, Json(view(&service, &service.create_loop(&caller, edit).await?, &directory).await?)))
}

pub(super) async fn show(State(service): App, Member(caller, of): Member) -> Answer {
    let found = find(&service, &caller, &of, Action::Use).await?;
    Ok(Json(view(&service, &found, &service.store().directory(&caller).await?).await?))
}

pub(super) async fn update(State(service): App, Member(caller, of): Member, Body(body): Body) -> Answer {
    let directory = service.store().directory(&caller).await?;
    let body = read(&service, &caller, &body, true, &directory).await?;
    let found = find(&service, &caller, &of, Action::Signal).await?;
    let owner = owner(&service, &found).await?.map(|user| user.name).unwrap_or_default();
    let edited = service.edit_loop(&caller, found.id, |of| body.update(undeleted(of)?, &caller, &owner)).await?;
    answer(&service, &caller, &edited, &directory).await
}

pub(super) async fn delete(State(service): App, Member(caller, of): Member) -> Result<StatusCode, Error> {
    service.retire_loop(&caller, id(&of, "loop")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn replace_bundles(
    State(service): App,
    Member(caller, of): Member,
    Measured(body): Measured<LARGEST_UPLOAD>,
) -> Answer {
    let (bundles, zips) = Bundles::read(&body, service.now()).map_err(Error::Field)?;
    let edited =
        service.edit_with_bundles(&caller, id(&of, "loop")?, zips, |of| Ok(bundles.edit(undeleted(of)?))).await?;
    answer(&service, &caller, &edited, &service.store().directory(&caller).await?).await
}

pub(super) async fn find(service: &Service, caller: &Caller, of: &str, action: Action) -> Result<Loop, Error> {
    let found = service.store().loop_for(caller, id(of, "loop")?, action).await?;
    undeleted(&found)?;
    Ok(found)
}

fn undeleted(of: &Loop) -> Result<&Loop, Denied> {
    Some(of).filter(|of| !of.state.is_archived()).ok_or(Denied::NotFound("loop"))
}

async fn read<'a>(
    service: &Service,
    caller: &Caller,
    body: &Value,
    is_partial: bool,
    directory: &'a Directory,
) -> Result<LoopBody<'a>, Error> {
    let body = LoopBody::read(body, is_partial, directory, service.now()).map_err(Error::Field)?;
    body.check_model(service.prices()).map_err(Error::Field)?;
    for (index, (field, repo)) in body.repositories.iter().enumerate() {
        if body.repositories[..index].iter().all(|(_, earlier)| earlier != repo)
            && let Err(error) = service.default_branch(caller.project, repo).await
        {
            let cause = text::one_line(&format!("{error:#}"), 300);
            return Err(Error::Field(Refusal::invalid(field, format!("The connection does not reach it: {cause}"))));
        }
    }
    Ok(body)
}

async fn answer(service: &Service, caller: &Caller, changed: &Loop, directory: &Directory) -> Answer {
    Ok(Json(match caller.may_read(&changed.state.ownership) {
        true => view(service, changed, directory).await?,
        false => json!({"id": changed.id, "enabled": changed.state.status == LoopStatus::Active}),
    }))
}

async fn view(service: &Service, of: &Loop, directory: &Directory) -> Result<Value, Error> {
    Ok(describe(of, owner(service, of).await?.map(|user| user.number), directory))
}

async fn owner(service: &Service, of: &Loop) -> Result<Option<User>, Error> {
    Ok(service.store().user(of.state.ownership.owner).await?)
}
