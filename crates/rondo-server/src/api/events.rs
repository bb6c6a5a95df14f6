//! Events that are posted with a key.

use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use rondo_app::{
    App,
    events::{self, NewEvent},
};
use rondo_core::events::StoredEvent;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Paging, id, idempotency_key},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewEvent")]
pub(super) struct New {
    /// Like `custom:build.failed`.
    name: String,
    #[serde(default)]
    payload: Value,
}

pub(super) async fn post(
    State(app): State<App>,
    Auth(caller): Auth,
    headers: HeaderMap,
    Body(new): Body<New>,
) -> ApiResult<(StatusCode, Json<StoredEvent>)> {
    let event = NewEvent {
        name: new.name,
        payload: new.payload,
        delivery: idempotency_key(&headers, "Idempotency-Key")?,
        ..NewEvent::default()
    };
    Ok((StatusCode::ACCEPTED, Json(events::post(&app, &caller, event).await?)))
}

pub(super) async fn list(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<Value>> {
    let mut listed = super::list("events", events::list(&app, &caller, &page).await?);
    listed["refused"] = events::refusals(&app, &caller).await?.into_iter().collect();
    Ok(listed)
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(event): Path<String>,
) -> ApiResult<Json<StoredEvent>> {
    Ok(Json(events::find(&app, &caller, id(&event, "event")?).await?))
}
