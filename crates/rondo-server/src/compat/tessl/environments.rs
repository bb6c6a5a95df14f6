//! Makes, reads, replaces and deletes environments.

use axum::{Json, extract::State, http::StatusCode};
use rondo_app::{App, catalog::environments};
use rondo_compat::tessl::{self, EnvironmentBody};
use rondo_core::{catalog::Entry, identity::access::KeyScope};
use serde_json::Value;

use super::{
    error::Result,
    extract::{Body, ProjectRequest},
};
use crate::{extract::id, status::Created};

pub(super) async fn list(State(app): State<App>, request: ProjectRequest) -> Result<Json<Value>> {
    let page = request.url.page(&[])?;
    let mut entries = environments::list(&app, &request.caller).await?;
    entries.retain(|entry| page.starting_after.as_ref().is_none_or(|after| entry.id.to_string() < *after));
    let data = entries.iter().take(page.limit.into()).map(|entry| view(&request, entry)).collect();
    Ok(Json(request.url.wrap_list(data, entries.len() > page.limit.into())))
}

pub(super) async fn create(
    State(app): State<App>,
    request: ProjectRequest,
    Body(body): Body,
) -> Result<Created<Value>> {
    request.caller.needs(KeyScope::Admin)?;
    tessl::check_workspace(&request.caller, body["workspaceName"].as_str())?;
    let body = EnvironmentBody::read(&body, true)?;
    let created =
        environments::create(&app, &request.caller, body.name().as_deref(), |entry| body.apply(entry)).await?;
    Ok(Created(answer(&request, &created)))
}

pub(super) async fn show(State(app): State<App>, request: ProjectRequest) -> Result<Json<Value>> {
    let entry = environments::find(&app, &request.caller, id(&request.id, "environment")?).await?;
    Ok(Json(answer(&request, &entry)))
}

pub(super) async fn replace(State(app): State<App>, request: ProjectRequest, Body(body): Body) -> Result<Json<Value>> {
    let change = |entry: &mut Entry| EnvironmentBody::read(&body, false)?.apply(entry);
    let edited = environments::edit(&app, &request.caller, id(&request.id, "environment")?, change).await?;
    Ok(Json(answer(&request, &edited)))
}

pub(super) async fn delete(State(app): State<App>, request: ProjectRequest) -> Result<StatusCode> {
    environments::delete(&app, &request.caller, id(&request.id, "environment")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn answer(request: &ProjectRequest, entry: &Entry) -> Value {
    request.url.wrap(view(request, entry))
}

fn view(request: &ProjectRequest, entry: &Entry) -> Value {
    tessl::resource("environment", entry.id, tessl::describe_environment(entry, &request.caller.org))
}
