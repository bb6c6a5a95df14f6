//! Contexts: their document, its versions and their feed.

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
};
use rondo_app::{App, memory::contexts};
use rondo_core::{
    identity::access::{Author::Person, Denied},
    memory::contexts::{ContextEntry, ContextPart},
    page::Listing,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Paging},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Document {
    text: String,
    /// The version that was read and changed. Left out, the document must be new.
    #[serde(default)]
    based_on: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Post {
    text: String,
}

pub(super) async fn list(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Value>> {
    Ok(super::list("contexts", Listing { items: contexts::list(&app, &caller).await?, has_more: false }))
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
) -> ApiResult<Json<ContextEntry>> {
    Ok(Json(contexts::document(&app, Person(&caller), &name).await?.ok_or(Denied::NotFound("document"))?))
}

pub(super) async fn update(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(document): Body<Document>,
) -> ApiResult<Json<ContextEntry>> {
    Ok(Json(contexts::update(&app, Person(&caller), &name, &document.text, document.based_on).await?))
}

pub(super) async fn entries(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(part): Extension<ContextPart>,
    Path(name): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    Ok(super::list("entries", contexts::entries(&app, Person(&caller), &name, part, &page).await?))
}

pub(super) async fn post(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(post): Body<Post>,
) -> ApiResult<(StatusCode, Json<ContextEntry>)> {
    Ok((StatusCode::CREATED, Json(contexts::post_to_feed(&app, Person(&caller), &name, &post.text).await?)))
}
