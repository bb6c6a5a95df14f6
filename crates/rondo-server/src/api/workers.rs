//! The machines that run sandboxes. They serve every org, so only the operator sees them.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_app::{App, cluster::workers};
use rondo_core::{cluster::Worker, page::Listing};
use serde_json::Value;

use crate::{error::ApiResult, extract::Auth};

pub(super) async fn list(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Value>> {
    Ok(super::list("workers", Listing { items: workers::list(&app, &caller).await?, has_more: false }))
}

pub(super) async fn drain(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
) -> ApiResult<Json<Worker>> {
    Ok(Json(workers::drain(&app, &caller, &name).await?))
}

pub(super) async fn remove(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
) -> ApiResult<Json<Worker>> {
    Ok(Json(workers::remove(&app, &caller, &name).await?))
}
