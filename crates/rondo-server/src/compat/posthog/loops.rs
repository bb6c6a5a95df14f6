//! Making, reading, changing and deleting loops. A body is judged before its loop is looked for.

use axum::{Json, extract::State, http::StatusCode};
use rondo_app::{
    App,
    catalog::{environments, skills},
    identity::users,
    loops, repository,
};
use rondo_compat::posthog::{Bundles, LoopBody, MOST_LOOPS, POOL, Refusal, describe};
use rondo_core::{
    catalog::Directory,
    identity::{
        User,
        access::{Action, Caller, Denied},
    },
    loops::{Loop, LoopStatus},
    text,
};
use serde_json::{Value, json};

use super::{Answer, Body, Error, Measured, Member, Window};
use crate::extract::id;

const LARGEST_UPLOAD: usize = 20 << 20;

pub(super) async fn list(State(app): State<App>, Member(caller, _): Member, window: Window) -> Answer {
    let (loops, count) = loops::list_from(&app, &caller, window.offset, window.limit).await?;
    let directory = environments::directory(&app, &caller).await?;
    let mut results = Vec::new();
    for one in &loops {
        results.push(view(&app, one, &directory).await?);
    }
    let mut page = window.page(results, count);
    page["max_loops_per_team"] = MOST_LOOPS.into();
    page["total_loop_count"] = loops::pool_size(&app, &caller, POOL).await?.into();
    Ok(Json(page))
}

pub(super) async fn create(
    State(app): State<App>,
    Member(caller, _): Member,
    Body(body): Body,
) -> Result<(StatusCode, Json<Value>), Error> {
    let directory = environments::directory(&app, &caller).await?;
    let edit = read(&app, &caller, &body, false, &directory).await?.create(&caller.name)?;
    Ok((StatusCode::CREATED, Json(view(&app, &loops::create(&app, &caller, edit).await?, &directory).await?)))
}

pub(super) async fn show(State(app): State<App>, Member(caller, of): Member) -> Answer {
    let found = find(&app, &caller, &of, Action::Use).await?;
    Ok(Json(view(&app, &found, &environments::directory(&app, &caller).await?).await?))
}

pub(super) async fn update(State(app): State<App>, Member(caller, of): Member, Body(body): Body) -> Answer {
    let directory = environments::directory(&app, &caller).await?;
    let body = read(&app, &caller, &body, true, &directory).await?;
    let found = find(&app, &caller, &of, Action::Signal).await?;
    let owner = owner(&app, &found).await?.map(|user| user.name).unwrap_or_default();
    let edited = loops::edit(&app, &caller, found.id, |of| body.update(undeleted(of)?, &caller, &owner)).await?;
    answer(&app, &caller, &edited, &directory).await
}

pub(super) async fn delete(State(app): State<App>, Member(caller, of): Member) -> Result<StatusCode, Error> {
    loops::retire(&app, &caller, id(&of, "loop")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn replace_bundles(
    State(app): State<App>,
    Member(caller, of): Member,
    Measured(body): Measured<LARGEST_UPLOAD>,
) -> Answer {
    let (bundles, zips) = Bundles::read(&body, app.now()).map_err(Error::Field)?;
    let edited =
        skills::edit_with_bundles(&app, &caller, id(&of, "loop")?, zips, |of| Ok(bundles.edit(undeleted(of)?))).await?;
    answer(&app, &caller, &edited, &environments::directory(&app, &caller).await?).await
}

pub(super) async fn find(app: &App, caller: &Caller, of: &str, action: Action) -> Result<Loop, Error> {
    let found = loops::find_for(&app, caller, id(of, "loop")?, action).await?;
    undeleted(&found)?;
    Ok(found)
}

fn undeleted(of: &Loop) -> Result<&Loop, Denied> {
    Some(of).filter(|of| !of.state.is_archived()).ok_or(Denied::NotFound("loop"))
}

async fn read<'a>(
    app: &App,
    caller: &Caller,
    body: &Value,
    is_partial: bool,
    directory: &'a Directory,
) -> Result<LoopBody<'a>, Error> {
    let body = LoopBody::read(body, is_partial, directory, app.now()).map_err(Error::Field)?;
    body.check_model(&app.prices).map_err(Error::Field)?;
    for (index, (field, repo)) in body.repositories.iter().enumerate() {
        if body.repositories[..index].iter().all(|(_, earlier)| earlier != repo)
            && let Err(error) = repository::default_branch(&app, caller.project, repo).await
        {
            let cause = text::one_line(&format!("{error:#}"), 300);
            return Err(Error::Field(Refusal::invalid(field, format!("The connection does not reach it: {cause}"))));
        }
    }
    Ok(body)
}

async fn answer(app: &App, caller: &Caller, changed: &Loop, directory: &Directory) -> Answer {
    Ok(Json(match caller.may_read(&changed.state.ownership) {
        true => view(app, changed, directory).await?,
        false => json!({"id": changed.id, "enabled": changed.state.status == LoopStatus::Active}),
    }))
}

async fn view(app: &App, of: &Loop, directory: &Directory) -> Result<Value, Error> {
    Ok(describe(of, owner(app, of).await?.map(|user| user.number), directory))
}

async fn owner(app: &App, of: &Loop) -> Result<Option<User>, Error> {
    Ok(users::behind(&app, of.state.ownership.owner).await?)
}
