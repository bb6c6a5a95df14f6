//! What is on a project's shelves, and skills.

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Path, State, rejection::BytesRejection},
    http::StatusCode,
};
use rondo_app::{
    App,
    catalog::{entries, skills},
};
use rondo_core::{
    catalog::{
        CatalogKind,
        skills::{BUILT_IN, UploadedSkill},
    },
    identity::access::Denied,
    page::Listing,
};
use serde_json::{Value, json};

use super::list;
use crate::{
    error::ApiResult,
    extract::{Auth, Body, Origin, Paging},
};

pub(super) const LARGEST_SKILL: usize = 10 << 20;

pub(super) async fn shelf(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(shelf): Extension<CatalogKind>,
    origin: Origin,
) -> ApiResult<Json<Value>> {
    let items = entries::list(&app, &caller, shelf).await?.into_iter().map(|it| addressed(it, &origin)).collect();
    Ok(list(&format!("{}s", shelf.word()), Listing { items, has_more: false }))
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(shelf): Extension<CatalogKind>,
    Path(name): Path<String>,
    origin: Origin,
) -> ApiResult<Json<Value>> {
    let found = Some(entries::find(&app, &caller, shelf, &name).await?);
    Ok(Json(addressed(found.ok_or(Denied::NotFound(shelf.word()))?, &origin)))
}

pub(super) async fn save(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(shelf): Extension<CatalogKind>,
    Path(name): Path<String>,
    origin: Origin,
    Body(mut keys): Body<Value>,
) -> ApiResult<Json<Value>> {
    // So that what was read can be sent back.
    if let Some(keys) = keys.as_object_mut().filter(|keys| keys.get("name").is_some_and(|given| *given == name)) {
        keys.retain(|key, _| !["name", "number", "secret_variable_names"].contains(&key.as_str()));
    }
    Ok(Json(addressed(entries::save(&app, &caller, shelf, &name, keys).await?, &origin)))
}

pub(crate) fn addressed(mut shown: Value, Origin(origin): &Origin) -> Value {
    if let Some(Value::String(path)) = shown.get_mut("webhook_url") {
        path.insert_str(0, origin);
    }
    shown
}

pub(super) async fn delete(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(shelf): Extension<CatalogKind>,
    Path(name): Path<String>,
) -> ApiResult<Json<Value>> {
    entries::delete(&app, &caller, shelf, &name).await?;
    Ok(Json(json!({})))
}

pub(super) async fn skills(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<Value>> {
    let mut listed = list("skills", skills::list(&app, &caller, &page).await?);
    listed["built_in"] = BUILT_IN.iter().map(|(name, _)| *name).collect();
    Ok(listed)
}

pub(super) async fn upload_skill(
    State(app): State<App>,
    Auth(caller): Auth,
    body: Result<Bytes, BytesRejection>,
) -> ApiResult<(StatusCode, Json<UploadedSkill>)> {
    let body = body.map_err(|_| Denied::TooLarge("the archive is over 10 MiB, or was cut short".into()))?;
    Ok((StatusCode::CREATED, Json(skills::upload(&app, &caller, body).await?)))
}

pub(super) async fn delete_skill(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
) -> ApiResult<Json<Value>> {
    skills::delete(&app, &caller, &name).await?;
    Ok(Json(json!({})))
}
