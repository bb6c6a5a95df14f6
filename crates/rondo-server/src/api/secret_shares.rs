//! The routes that say which projects may use a secret. Secrets themselves are saved through Runloop's routes.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::SecretSharing;
use rondo_app::{App, catalog::secrets};
use rondo_core::{
    catalog::registry::SecretShares,
    identity::access::KeyScope::{Admin, Read},
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body},
    routes::Routes,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/secret_shares/{name}", "get_secret_shares", Read,
        "Read which projects may use a secret", show);
    routes.operation("PUT /v1/secret_shares/{name}", "set_secret_shares", Admin,
        "Choose the other projects that may use a secret", set);
}

async fn show(State(app): State<App>, Auth(caller): Auth, Path(name): Path<String>) -> ApiResult<Json<SecretShares>> {
    Ok(Json(secrets::shares(&app, &caller, &name).await?))
}

async fn set(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(sharing): Body<SecretSharing>,
) -> ApiResult<Json<SecretShares>> {
    Ok(Json(secrets::share(&app, &caller, &name, sharing.shared_with).await?))
}
