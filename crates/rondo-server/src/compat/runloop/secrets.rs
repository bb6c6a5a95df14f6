//! Secrets. No route gives a value back, and no refusal quotes one.

use std::collections::HashMap;

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_app::{App, catalog::secrets};
use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord},
    identity::access::Denied,
    ids::SecretId,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Paged, Writer};
use crate::{
    error::ApiResult,
    extract::{Auth, Body, Params, id},
};

/// Has `name` or `id`, by the route.
type Named = Path<HashMap<String, String>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewSecret")]
pub(super) struct New {
    name: String,
    #[schemars(with = "String")]
    value: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SecretValue")]
pub(super) struct Update {
    #[schemars(with = "String")]
    value: Value,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Secret")]
pub(super) struct View {
    id: String,
    name: String,
    create_time_ms: i64,
    update_time_ms: i64,
}

pub(super) async fn create(
    State(app): State<App>,
    Writer(writing): Writer,
    Body(new): Body<New>,
) -> ApiResult<Json<View>> {
    changed(secrets::create(&app, &writing, &new.name, text(&new.value)?).await?)
}

pub(super) async fn list(State(app): State<App>, Auth(caller): Auth, Params(paging): Paged) -> ApiResult<Json<Value>> {
    Ok(paging.list("secrets", secrets::list(&app, &caller, &paging.page::<SecretId>()?).await?, view))
}

pub(super) async fn show(State(app): State<App>, Auth(caller): Auth, named: Named) -> ApiResult<Json<View>> {
    Ok(Json(view(secrets::find(&app, &caller, &key(named)?).await?)))
}

pub(super) async fn update(
    State(app): State<App>,
    Writer(writing): Writer,
    named: Named,
    Body(update): Body<Update>,
) -> ApiResult<Json<View>> {
    changed(secrets::update(&app, &writing, &key(named)?, text(&update.value)?).await?)
}

pub(super) async fn delete(State(app): State<App>, Writer(writing): Writer, named: Named) -> ApiResult<Json<View>> {
    changed(secrets::delete(&app, &writing, &key(named)?).await?)
}

fn changed(secret: SecretRecord) -> ApiResult<Json<View>> {
    Ok(Json(view(secret)))
}

fn key(Path(mut path): Named) -> Result<SecretKey, Denied> {
    match path.remove("id") {
        Some(given) => id(&given, "secret").map(SecretKey::Id),
        None => Ok(SecretKey::Name(path.remove("name").unwrap_or_else(|| "id".into()))),
    }
}

fn text(value: &Value) -> Result<&str, Denied> {
    value.as_str().ok_or_else(|| Denied::invalid("value", "it is not a string", "put it in quotes"))
}

fn view(SecretRecord { id, name, created_at, updated_at }: SecretRecord) -> View {
    View {
        id: id.to_string(),
        name,
        create_time_ms: created_at.as_millisecond(),
        update_time_ms: updated_at.as_millisecond(),
    }
}
