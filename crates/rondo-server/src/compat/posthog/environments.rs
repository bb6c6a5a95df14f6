//! Sandbox environments.

use axum::{Json, extract::State, http::StatusCode};
use rondo_compat::posthog::{EnvironmentBody, describe_environment};
use rondo_core::catalog::Entry;
use rondo_engine::Service;
use serde_json::Value;

use super::{Answer, Body, Error, Member, Window};
use crate::{App, extract::id};

pub(super) async fn list(State(service): App, Member(caller, _): Member, window: Window) -> Answer {
    let all = service.store().environments(&caller).await?;
    let mut results = Vec::new();
    for entry in all.iter().skip(window.offset as usize).take(window.limit as usize) {
        results.push(view(&service, entry).await?);
    }
    Ok(Json(window.page(results, all.len() as u64)))
}

pub(super) async fn create(
    State(service): App,
    Member(caller, _): Member,
    Body(body): Body,
) -> Result<(StatusCode, Json<Value>), Error> {
    let body = EnvironmentBody::read(&body, false).map_err(Error::Field)?;
    let made = service.store().add_environment(&caller, None, |entry| body.apply(entry), service.now()).await?;
    Ok((StatusCode::CREATED, Json(view(&service, &made).await?)))
}

pub(super) async fn show(State(service): App, Member(caller, of): Member) -> Answer {
    Ok(Json(view(&service, &service.store().environment(&caller, id(&of, "environment")?).await?).await?))
}

pub(super) async fn update(State(service): App, Member(caller, of): Member, Body(body): Body) -> Answer {
    let body = EnvironmentBody::read(&body, true).map_err(Error::Field)?;
    let edited = service
        .store()
        .edit_environment(&caller, id(&of, "environment")?, |entry| body.apply(entry), service.now())
        .await?;
    Ok(Json(view(&service, &edited).await?))
}

pub(super) async fn delete(State(service): App, Member(caller, of): Member) -> Result<StatusCode, Error> {
    service.store().remove_environment(&caller, id(&of, "environment")?, service.now()).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn view(service: &Service, entry: &Entry) -> Result<Value, Error> {
    let creator = service.store().user(Some(entry.owner)).await?;
    Ok(describe_environment(entry, creator.as_ref().map(|user| (user.number, user.name.as_str()))))
}
