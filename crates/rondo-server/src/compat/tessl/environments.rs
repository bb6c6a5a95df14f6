//! Environments.

use axum::{extract::State, http::StatusCode};
use rondo_app::{App, catalog::environments};
use rondo_compat::tessl::{EnvironmentBody, describe_environment};
use rondo_core::{catalog::Entry, identity::access::KeyScope};
use serde_json::Value;

use super::conventions::{Answer, Asked, Body, Error, WithStatus, resource};
use crate::extract::id;

pub(super) async fn list(State(app): State<App>, asked: Asked) -> Answer {
    let page = asked.page(&[])?;
    let mut all = environments::list(&app, &asked.caller).await?;
    all.retain(|entry| page.starting_after.as_ref().is_none_or(|after| entry.id.to_string() < *after));
    Ok(asked.many(
        all.iter().take(page.limit.into()).map(|entry| view(&asked, entry)).collect(),
        all.len() > page.limit.into(),
    ))
}

pub(super) async fn create(State(app): State<App>, asked: Asked, Body(body): Body) -> WithStatus {
    asked.caller.needs(KeyScope::Admin)?;
    asked.check_workspace(body["workspaceName"].as_str())?;
    let body = EnvironmentBody::read(&body, true)?;
    let made = environments::create(&app, &asked.caller, body.name().as_deref(), |entry| body.apply(entry)).await?;
    Ok((StatusCode::CREATED, asked.one(view(&asked, &made))))
}

pub(super) async fn show(State(app): State<App>, asked: Asked) -> Answer {
    Ok(asked.one(view(&asked, &environments::find(&app, &asked.caller, id(&asked.id, "environment")?).await?)))
}

pub(super) async fn replace(State(app): State<App>, asked: Asked, Body(body): Body) -> Answer {
    let change = |entry: &mut Entry| EnvironmentBody::read(&body, false)?.apply(entry);
    let changed = environments::edit(&app, &asked.caller, id(&asked.id, "environment")?, change).await?;
    Ok(asked.one(view(&asked, &changed)))
}

pub(super) async fn delete(State(app): State<App>, asked: Asked) -> Result<StatusCode, Error> {
    environments::delete(&app, &asked.caller, id(&asked.id, "environment")?).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn view(asked: &Asked, entry: &Entry) -> Value {
    resource("environment", entry.id, describe_environment(entry, &asked.caller.org))
}
