//! The routes for the machines that run sandboxes. Workers serve every org, so only the operator sees them.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::WorkerList;
use rondo_app::{App, cluster::workers};
use rondo_core::{cluster::Worker, identity::access::KeyScope::Admin};

use crate::{error::ApiResult, extract::Auth, routes::Routes};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/workers", "list_workers", Admin, "List all workers", list);
    routes.operation("POST /v1/workers/{name}/drain", "drain_worker", Admin,
        "Let a worker finish its runs and exit", drain);
    routes.operation("DELETE /v1/workers/{name}", "remove_worker", Admin,
        "Vouch that a lost worker's machine is gone", remove);
}

async fn list(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<WorkerList>> {
    Ok(Json(workers::list(&app, &caller).await?.into()))
}

async fn drain(State(app): State<App>, Auth(caller): Auth, Path(name): Path<String>) -> ApiResult<Json<Worker>> {
    Ok(Json(workers::drain(&app, &caller, &name).await?))
}

async fn remove(State(app): State<App>, Auth(caller): Auth, Path(name): Path<String>) -> ApiResult<Json<Worker>> {
    Ok(Json(workers::remove(&app, &caller, &name).await?))
}
