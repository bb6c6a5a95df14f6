//! Makes, lists and deletes objects. Their bytes travel on signed URLs, which take no key.

use std::io;

use axum::{
    Json,
    body::{self, HttpBody},
    extract::{Path, State},
    response::Response,
};
use futures_util::TryStreamExt;
use jiff::SignedDuration;
use rondo_app::{
    App,
    catalog::objects::{self, Transfer},
};
use rondo_compat::runloop::{
    Paging,
    objects::{Download, DownloadQuery, Filter, List, New, URL_LIFETIME, View},
};
use rondo_core::{identity::access::KeyScope, ids::ObjectId};
use serde::Deserialize;

use super::extract::Writer;
use crate::{
    download::download_of,
    error::ApiResult,
    extract::{Auth, Body, Origin, Params, id},
};

/// The query of a signed URL.
#[derive(Deserialize)]
pub(super) struct Signature {
    #[serde(default)]
    token: String,
}

pub(super) async fn create(
    State(app): State<App>,
    Writer(context): Writer,
    origin: Origin,
    Body(new): Body<New>,
) -> ApiResult<Json<View>> {
    let object = objects::create(&app, &context, new.try_into()?).await?;
    let url = signed_url(&app, &origin, object.id, Transfer::Upload, URL_LIFETIME)?;
    Ok(Json(View::with_upload_url(object, url)))
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Params(paging): Params<Paging>,
) -> ApiResult<Json<List>> {
    let found = objects::list(&app, &caller, &filter.try_into()?, &paging.page::<ObjectId>()?).await?;
    Ok(Json(List::new(&paging, found)))
}

pub(super) async fn list_public(Auth(caller): Auth, Params(paging): Params<Paging>) -> ApiResult<Json<List>> {
    caller.needs(KeyScope::Read)?;
    Ok(Json(List::empty(&paging)))
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(object): Path<String>,
) -> ApiResult<Json<View>> {
    Ok(Json(objects::find(&app, &caller, id(&object, "object")?).await?.into()))
}

pub(super) async fn complete(
    State(app): State<App>,
    Writer(context): Writer,
    Path(object): Path<String>,
) -> ApiResult<Json<View>> {
    Ok(Json(objects::complete(&app, &context, id(&object, "object")?).await?.into()))
}

pub(super) async fn delete(
    State(app): State<App>,
    Writer(context): Writer,
    Path(object): Path<String>,
) -> ApiResult<Json<View>> {
    Ok(Json(objects::delete(&app, &context, id(&object, "object")?).await?.into()))
}

pub(super) async fn download_url(
    State(app): State<App>,
    Auth(caller): Auth,
    origin: Origin,
    Path(object): Path<String>,
    Params(query): Params<DownloadQuery>,
) -> ApiResult<Json<Download>> {
    let object = objects::find(&app, &caller, id(&object, "object")?).await?;
    let lifetime = query.url_lifetime(object.state)?;
    Ok(Json(Download { download_url: signed_url(&app, &origin, object.id, Transfer::Download, lifetime)? }))
}

pub(super) async fn upload(
    State(app): State<App>,
    Path(object): Path<String>,
    Params(signature): Params<Signature>,
    body: body::Body,
) -> ApiResult<()> {
    let announced = body.size_hint().lower();
    let bytes = body.into_data_stream().map_err(io::Error::other);
    Ok(objects::upload(&app, id(&object, "object")?, &signature.token, announced, bytes).await?)
}

pub(super) async fn download(
    State(app): State<App>,
    Path(object): Path<String>,
    Params(signature): Params<Signature>,
) -> ApiResult<Response> {
    Ok(download_of(objects::download(&app, id(&object, "object")?, &signature.token).await?))
}

fn signed_url(
    app: &App,
    Origin(origin): &Origin,
    id: ObjectId,
    transfer: Transfer,
    lifetime: SignedDuration,
) -> ApiResult<String> {
    let token = objects::sign_transfer(app, id, transfer, app.now() + lifetime)?;
    Ok(format!("{origin}/v1/objects/{id}/content?token={token}"))
}
