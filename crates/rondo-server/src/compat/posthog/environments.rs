//! Sandbox environments.

use axum::{Json, extract::State, http::StatusCode};
use rondo_app::{App, catalog::environments, identity::users};
use rondo_compat::posthog::{EnvironmentBody, describe_environment};
use rondo_core::catalog::Entry;
use serde_json::Value;

use super::{Answer, Body, Error, Member, Window};
use crate::extract::id;

pub(super) async fn list(State(app): State<App>, Member(caller, _): Member, window: Window) -> Answer {
    let all = environments::list(&app, &caller).await?;
    let mut results = Vec::new();
    for entry in all.iter().skip(window.offset as usize).take(window.limit as usize) {
        results.push(view(&app, entry).await?);
    }
    Ok(Json(window.page(results, all.len() as u64)))
}

pub(super) async fn create(
    State(app): State<App>,
    Member(caller, _): Member,
    Body(body): Body,
) -> Result<(StatusCode, Json<Value>), Error> {
    let body = EnvironmentBody::read(&body, false).map_err(Error::Field)?;
    let made = environments::create(&app, &caller, None, |entry| body.apply(entry)).await?;
    Ok((StatusCode::CREATED, Json(view(&app, &made).await?)))
}

pub(super) async fn show(State(app): State<App>, Member(caller, of): Member) -> Answer {
    Ok(Json(view(&app, &environments::find(&app, &caller, id(&of, "environment")?).await?).await?))
}

pub(super) async fn update(State(app): State<App>, Member(caller, of): Member, Body(body): Body) -> Answer {
    let body = EnvironmentBody::read(&body, true).map_err(Error::Field)?;
    let edited = environments::edit(&app, &caller, id(&of, "environment")?, |entry| body.apply(entry)).await?;
    Ok(Json(view(&app, &edited).await?))
}

pub(super) async fn delete(State(app): State<App>, Member(caller, of): Member) -> Result<StatusCode, Error> {
    environments::delete(&app, &caller, id(&of, "environment")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn view(app: &App, entry: &Entry) -> Result<Value, Error> {
    let creator = users::behind(&app, Some(entry.owner)).await?;
    Ok(describe_environment(entry, creator.as_ref().map(|user| (user.number, user.name.as_str()))))
}
