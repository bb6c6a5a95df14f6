//! The routes for the repository that a project keeps loops in, and for the ready-made loops.

use axum::{Json, extract::State};
use rondo_api::{Deleted, LoopKeys, RepositoryChoice, TemplateList};
use rondo_app::{App, repository};
use rondo_core::{
    catalog::templates,
    events::ForgeKind,
    identity::access::KeyScope::{Admin, Read, Write},
    loops::repository::Repository,
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body},
    routes::Routes,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/repository", "get_repository", Read,
        "Read how the project's loops were last synced", show);
    routes.operation("PUT /v1/repository", "set_repository", Admin, "Keep the project's loops in a repository", set);
    routes.operation("DELETE /v1/repository", "unset_repository", Admin, "Stop syncing, and keep the loops", unset);
    routes.operation("POST /v1/repository/sync", "sync_repository", Write, "Sync now", sync);
    routes.operation("GET /v1/templates", "list_templates", Read, "List the ready-made loops", list_templates);
}

async fn show(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Repository>> {
    Ok(Json(repository::find(&app, &caller).await?))
}

async fn set(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(choice): Body<RepositoryChoice>,
) -> ApiResult<Json<Repository>> {
    Ok(Json(repository::set(&app, &caller, choice.repo.trim(), choice.replace).await?))
}

async fn unset(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Deleted>> {
    repository::unset(&app, &caller).await?;
    Ok(Json(Deleted { deleted: true }))
}

async fn sync(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Repository>> {
    Ok(Json(repository::sync_now(&app, &caller).await?))
}

async fn list_templates(Auth(caller): Auth) -> ApiResult<Json<TemplateList>> {
    caller.needs(Read)?;
    let mut all = Vec::new();
    for (name, _) in templates::ALL {
        all.push(serde_json::from_value::<LoopKeys>(templates::keys(name, ForgeKind::Github)?)?);
    }
    Ok(Json(all.into()))
}
