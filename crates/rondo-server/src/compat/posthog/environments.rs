//! Makes, reads, changes and deletes sandbox environments.

use axum::{Json, extract::State, http::StatusCode};
use rondo_app::{App, catalog::environments, identity::users};
use rondo_compat::posthog::{self, EnvironmentBody};
use rondo_core::catalog::Entry;
use serde_json::Value;

use super::{
    error::{Error, Result},
    extract::{Body, Paging, ProjectRequest},
};
use crate::{extract::id, status::Created};

pub(super) async fn list(State(app): State<App>, request: ProjectRequest, Paging(page): Paging) -> Result<Json<Value>> {
    let all = environments::list(&app, &request.caller).await?;
    let mut results = Vec::new();
    for entry in all.iter().skip(page.offset as usize).take(page.limit as usize) {
        results.push(view(&app, entry).await?);
    }
    Ok(Json(page.describe(results, all.len() as u64)))
}

pub(super) async fn create(
    State(app): State<App>,
    request: ProjectRequest,
    Body(body): Body,
) -> Result<Created<Value>> {
    let body = EnvironmentBody::read(&body, false).map_err(Error::Field)?;
    let created = environments::create(&app, &request.caller, None, |entry| body.apply(entry)).await?;
    Ok(Created(view(&app, &created).await?))
}

pub(super) async fn show(State(app): State<App>, request: ProjectRequest) -> Result<Json<Value>> {
    let entry = environments::find(&app, &request.caller, id(&request.id, "environment")?).await?;
    Ok(Json(view(&app, &entry).await?))
}

pub(super) async fn update(State(app): State<App>, request: ProjectRequest, Body(body): Body) -> Result<Json<Value>> {
    let body = EnvironmentBody::read(&body, true).map_err(Error::Field)?;
    let id = id(&request.id, "environment")?;
    let edited = environments::edit(&app, &request.caller, id, |entry| body.apply(entry)).await?;
    Ok(Json(view(&app, &edited).await?))
}

pub(super) async fn delete(State(app): State<App>, request: ProjectRequest) -> Result<StatusCode> {
    environments::delete(&app, &request.caller, id(&request.id, "environment")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn view(app: &App, entry: &Entry) -> Result<Value> {
    let creator = users::behind(app, Some(entry.owner)).await?;
    Ok(posthog::describe_environment(entry, creator.as_ref()))
}
