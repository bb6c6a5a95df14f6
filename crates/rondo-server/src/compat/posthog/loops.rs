//! Makes, reads, changes and deletes loops. As in PostHog, a body is validated before its loop is looked up.

use axum::{Json, extract::State, http::StatusCode};
use rondo_app::{
    App,
    catalog::{environments, skills},
    identity::users,
    loops, repository,
};
use rondo_compat::posthog::{self, Bundles, FieldError, LoopBody, MOST_LOOPS, NamedRepository, POOL, unless_deleted};
use rondo_core::{
    catalog::Directory,
    identity::access::{Action, Caller},
    loops::Loop,
    text,
};
use serde_json::Value;

use super::{
    error::{Error, Result},
    extract::{Body, Paging, ProjectRequest, SizedBody},
};
use crate::{extract::id, status::Created};

const LARGEST_UPLOAD: usize = 20 << 20;

pub(super) async fn list(
    State(app): State<App>,
    ProjectRequest { caller, .. }: ProjectRequest,
    Paging(page): Paging,
) -> Result<Json<Value>> {
    let (found, count) = loops::list_from(&app, &caller, page.offset, page.limit).await?;
    let directory = environments::directory(&app, &caller).await?;
    let mut results = Vec::new();
    for loop_ in &found {
        results.push(view(&app, loop_, &directory).await?);
    }
    let mut list = page.describe(results, count);
    list["max_loops_per_team"] = MOST_LOOPS.into();
    list["total_loop_count"] = loops::pool_size(&app, &caller, POOL).await?.into();
    Ok(Json(list))
}

pub(super) async fn create(
    State(app): State<App>,
    ProjectRequest { caller, .. }: ProjectRequest,
    Body(body): Body,
) -> Result<Created<Value>> {
    let directory = environments::directory(&app, &caller).await?;
    let body = read_body(&app, &caller, &body, false, &directory).await?;
    let created = loops::create(&app, &caller, body.create(&caller.name)?).await?;
    Ok(Created(view(&app, &created, &directory).await?))
}

pub(super) async fn show(State(app): State<App>, request: ProjectRequest) -> Result<Json<Value>> {
    let loop_ = find(&app, &request, Action::Use).await?;
    let directory = environments::directory(&app, &request.caller).await?;
    Ok(Json(view(&app, &loop_, &directory).await?))
}

pub(super) async fn update(State(app): State<App>, request: ProjectRequest, Body(body): Body) -> Result<Json<Value>> {
    let caller = &request.caller;
    let directory = environments::directory(&app, caller).await?;
    let body = read_body(&app, caller, &body, true, &directory).await?;
    let found = find(&app, &request, Action::Signal).await?;
    let owner = users::behind(&app, found.state.ownership.owner).await?.map(|user| user.name).unwrap_or_default();
    let edited =
        loops::edit(&app, caller, found.id, |loop_| body.update(unless_deleted(loop_)?, caller, &owner)).await?;
    Ok(Json(view_after_edit(&app, caller, &edited, &directory).await?))
}

pub(super) async fn delete(State(app): State<App>, request: ProjectRequest) -> Result<StatusCode> {
    loops::retire(&app, &request.caller, id(&request.id, "loop")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn replace_bundles(
    State(app): State<App>,
    request: ProjectRequest,
    SizedBody(body): SizedBody<LARGEST_UPLOAD>,
) -> Result<Json<Value>> {
    let caller = &request.caller;
    let (bundles, zips) = Bundles::read(&body, app.now()).map_err(Error::Field)?;
    let id = id(&request.id, "loop")?;
    let edited =
        skills::edit_with_bundles(&app, caller, id, zips, |loop_| Ok(bundles.edit(unless_deleted(loop_)?))).await?;
    let directory = environments::directory(&app, caller).await?;
    Ok(Json(view_after_edit(&app, caller, &edited, &directory).await?))
}

/// Finds the loop that the path names, if it is not deleted and the caller may do this to it.
pub(super) async fn find(app: &App, request: &ProjectRequest, action: Action) -> Result<Loop> {
    let loop_ = loops::find_for(app, &request.caller, id(&request.id, "loop")?, action).await?;
    unless_deleted(&loop_)?;
    Ok(loop_)
}

/// Validates a body, and asks the forge about each repository that it names.
async fn read_body<'a>(
    app: &App,
    caller: &Caller,
    body: &Value,
    is_partial: bool,
    directory: &'a Directory,
) -> Result<LoopBody<'a>> {
    let body = LoopBody::read(body, is_partial, directory, app.now()).map_err(Error::Field)?;
    body.check_model(&app.prices).map_err(Error::Field)?;
    for (index, NamedRepository { field, url }) in body.repositories.iter().enumerate() {
        let is_first_mention = body.repositories[..index].iter().all(|earlier| earlier.url != *url);
        if is_first_mention && let Err(error) = repository::default_branch(app, caller.project, url).await {
            let cause = text::one_line(&format!("{error:#}"), 300);
            return Err(Error::Field(FieldError::invalid(field, format!("The connection does not reach it: {cause}"))));
        }
    }
    Ok(body)
}

/// Shows a loop that the caller has changed, but may not be allowed to read.
async fn view_after_edit(app: &App, caller: &Caller, loop_: &Loop, directory: &Directory) -> Result<Value> {
    match caller.may_read(&loop_.state.ownership) {
        true => view(app, loop_, directory).await,
        false => Ok(posthog::describe_status(loop_)),
    }
}

async fn view(app: &App, loop_: &Loop, directory: &Directory) -> Result<Value> {
    let owner = users::behind(app, loop_.state.ownership.owner).await?;
    Ok(posthog::describe(loop_, owner.map(|user| user.number), directory))
}
