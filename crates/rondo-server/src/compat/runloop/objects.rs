//! Objects. Their bytes travel on signed URLs, which take no key.

use std::{collections::BTreeMap, io};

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
use rondo_core::{
    catalog::registry::{NewObject, Object, ObjectFilter, ObjectFormat, ObjectState},
    identity::access::{Denied, KeyScope},
    ids::ObjectId,
    page::{Counted, Listing},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Paged, Writer, refuse_public};
use crate::{
    download::download_of,
    error::ApiResult,
    extract::{Auth, Body, Origin, Params, id},
};

const USUAL_SECONDS: u32 = 3600;
const MOST_SECONDS: u32 = 7 * 24 * 3600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewObject")]
pub(super) struct New {
    name: String,
    content_type: ObjectFormat,
    metadata: Option<BTreeMap<String, String>>,
    ttl_ms: Option<u64>,
    is_public: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Object")]
pub(super) struct View {
    id: String,
    name: String,
    /// `UPLOADING`, `READ_ONLY` or `DELETED`.
    state: String,
    content_type: ObjectFormat,
    create_time_ms: i64,
    size_bytes: Option<u64>,
    delete_after_time_ms: Option<i64>,
    metadata: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upload_url: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Download {
    download_url: String,
}

#[derive(Deserialize)]
pub(super) struct Filter {
    name: Option<String>,
    search: Option<String>,
    content_type: Option<ObjectFormat>,
    state: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Lifetime {
    duration_seconds: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct Signed {
    #[serde(default)]
    token: String,
}

pub(super) async fn create(
    State(app): State<App>,
    Writer(writing): Writer,
    origin: Origin,
    Body(new): Body<New>,
) -> ApiResult<Json<View>> {
    refuse_public(new.is_public)?;
    let lifetime = new.ttl_ms.map(|ttl| SignedDuration::from_millis(ttl.try_into().unwrap_or(i64::MAX)));
    let new = NewObject { name: new.name, packing: new.content_type, metadata: new.metadata, lifetime };
    let object = objects::create(&app, &writing, new).await?;
    let upload_url = Some(signed_url(&app, &origin, object.id, Transfer::Upload, USUAL_SECONDS)?);
    Ok(Json(View { upload_url, ..view(object) }))
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Params(paging): Paged,
) -> ApiResult<Json<Value>> {
    let unknown = |_| Denied::invalid("state", "it is not a state", "give UPLOADING, READ_ONLY or DELETED");
    let state = filter.state.map(|state| state.to_lowercase().parse()).transpose().map_err(unknown)?;
    let filter = ObjectFilter { name: filter.name, search: filter.search, packing: filter.content_type, state };
    Ok(paging.list("objects", objects::list(&app, &caller, &filter, &paging.page::<ObjectId>()?).await?, view))
}

pub(super) async fn list_public(Auth(caller): Auth, Params(paging): Paged) -> ApiResult<Json<Value>> {
    caller.needs(KeyScope::Read)?;
    Ok(paging.list("objects", Counted { page: Listing { items: Vec::new(), has_more: false }, total: 0 }, view))
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(object): Path<String>,
) -> ApiResult<Json<View>> {
    Ok(Json(view(objects::find(&app, &caller, id(&object, "object")?).await?)))
}

pub(super) async fn complete(
    State(app): State<App>,
    Writer(writing): Writer,
    Path(object): Path<String>,
) -> ApiResult<Json<View>> {
    Ok(Json(view(objects::complete(&app, &writing, id(&object, "object")?).await?)))
}

pub(super) async fn delete(
    State(app): State<App>,
    Writer(writing): Writer,
    Path(object): Path<String>,
) -> ApiResult<Json<View>> {
    Ok(Json(view(objects::delete(&app, &writing, id(&object, "object")?).await?)))
}

pub(super) async fn download_url(
    State(app): State<App>,
    Auth(caller): Auth,
    origin: Origin,
    Path(object): Path<String>,
    Params(lifetime): Params<Lifetime>,
) -> ApiResult<Json<Download>> {
    let object = objects::find(&app, &caller, id(&object, "object")?).await?;
    let refusal = match (object.state, lifetime.duration_seconds.unwrap_or(USUAL_SECONDS)) {
        (ObjectState::ReadOnly, seconds @ 1..=MOST_SECONDS) => {
            return Ok(Json(Download {
                download_url: signed_url(&app, &origin, object.id, Transfer::Download, seconds)?,
            }));
        }
        (ObjectState::ReadOnly, _) => {
            Denied::invalid("duration_seconds", "it is out of range", "give from a second to a week")
        }
        (ObjectState::Uploading, _) => Denied::invalid("id", "the object is not complete", "upload it and complete it"),
        (ObjectState::Deleted, _) => Denied::invalid("id", "the object has been deleted", "upload another"),
    };
    Err(refusal.into())
}

pub(super) async fn upload(
    State(app): State<App>,
    Path(object): Path<String>,
    Params(signed): Params<Signed>,
    body: body::Body,
) -> ApiResult<()> {
    let announced = body.size_hint().lower();
    let bytes = body.into_data_stream().map_err(io::Error::other);
    Ok(objects::upload(&app, id(&object, "object")?, &signed.token, announced, bytes).await?)
}

pub(super) async fn download(
    State(app): State<App>,
    Path(object): Path<String>,
    Params(signed): Params<Signed>,
) -> ApiResult<Response> {
    Ok(download_of(objects::download(&app, id(&object, "object")?, &signed.token).await?))
}

fn signed_url(app: &App, Origin(origin): &Origin, id: ObjectId, transfer: Transfer, seconds: u32) -> ApiResult<String> {
    let token = objects::sign_transfer(&app, id, transfer, app.now() + SignedDuration::from_secs(seconds.into()))?;
    Ok(format!("{origin}/v1/objects/{id}/content?token={token}"))
}

fn view(object: Object) -> View {
    View {
        id: object.id.to_string(),
        name: object.name,
        state: object.state.to_string().to_uppercase(),
        content_type: object.packing,
        create_time_ms: object.created_at.as_millisecond(),
        size_bytes: object.content.map(|content| content.bytes),
        delete_after_time_ms: object.expires_at.map(|time| time.as_millisecond()),
        metadata: object.metadata,
        upload_url: None,
    }
}
