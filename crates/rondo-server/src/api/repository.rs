//! The repository that a project keeps loops in, and the ready-made loops.

use axum::{Json, extract::State};
use rondo_app::{App, repository};
use rondo_core::{
    catalog::templates, events::ForgeKind, identity::access::KeyScope, loops::repository::Repository, page::Listing,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::ApiResult,
    extract::{Auth, Body},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Choice {
    repo: String,
}

pub(super) async fn show(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Repository>> {
    Ok(Json(repository::find(&app, &caller).await?))
}

pub(super) async fn set(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(choice): Body<Choice>,
) -> ApiResult<Json<Repository>> {
    Ok(Json(repository::set(&app, &caller, choice.repo.trim()).await?))
}

pub(super) async fn sync(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Repository>> {
    Ok(Json(repository::sync_now(&app, &caller).await?))
}

pub(super) async fn unset(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Value>> {
    repository::unset(&app, &caller).await?;
    Ok(Json(json!({})))
}

pub(super) async fn templates(Auth(caller): Auth) -> ApiResult<Json<Value>> {
    caller.needs(KeyScope::Read)?;
    let items =
        templates::ALL.iter().map(|(name, _)| templates::keys(name, ForgeKind::Github)).collect::<Result<_, _>>()?;
    Ok(super::list("templates", Listing { items, has_more: false }))
}
