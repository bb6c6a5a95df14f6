//! Makes, lists, changes and deletes secrets, by their name or by their id.

use std::collections::HashMap;

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_app::{App, catalog::secrets};
use rondo_compat::runloop::{
    Paging,
    secrets::{List, New, Update, View},
};
use rondo_core::{catalog::registry::SecretKey, identity::access::Denied, ids::SecretId};

use super::extract::Writer;
use crate::{
    error::ApiResult,
    extract::{Auth, Body, Params, id},
};

/// The parameters of a secret's path, which has either `name` or `id`, depending on the route.
type SecretPath = Path<HashMap<String, String>>;

pub(super) async fn create(
    State(app): State<App>,
    Writer(context): Writer,
    Body(new): Body<New>,
) -> ApiResult<Json<View>> {
    Ok(Json(secrets::create(&app, &context, &new.name, new.value.text()?).await?.into()))
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(paging): Params<Paging>,
) -> ApiResult<Json<List>> {
    let found = secrets::list(&app, &caller, &paging.page::<SecretId>()?).await?;
    Ok(Json(List::new(&paging, found)))
}

pub(super) async fn show(State(app): State<App>, Auth(caller): Auth, path: SecretPath) -> ApiResult<Json<View>> {
    Ok(Json(secrets::find(&app, &caller, &key(path)?).await?.into()))
}

pub(super) async fn update(
    State(app): State<App>,
    Writer(context): Writer,
    path: SecretPath,
    Body(update): Body<Update>,
) -> ApiResult<Json<View>> {
    Ok(Json(secrets::update(&app, &context, &key(path)?, update.value.text()?).await?.into()))
}

pub(super) async fn delete(State(app): State<App>, Writer(context): Writer, path: SecretPath) -> ApiResult<Json<View>> {
    Ok(Json(secrets::delete(&app, &context, &key(path)?).await?.into()))
}

/// Gives the secret that the path names. The one route without a parameter is for the secret whose name is `id`.
fn key(Path(mut path): SecretPath) -> Result<SecretKey, Denied> {
    match path.remove("id") {
        Some(given) => id(&given, "secret").map(SecretKey::Id),
        None => Ok(SecretKey::Name(path.remove("name").unwrap_or_else(|| "id".into()))),
    }
}
