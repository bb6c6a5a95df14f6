//! The routes that ask a loop for a run, and list what was decided about each request.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::{FireBody, FireList};
use rondo_app::{
    App,
    fires::{self, FireCall},
};
use rondo_core::{
    definition::Overrides,
    fire::Fire,
    identity::access::{
        Denied,
        KeyScope::{self, Read},
    },
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, IdempotencyKey, Paging, id},
    routes::Routes,
    status::Accepted,
};

const LARGEST_PAYLOAD: usize = 64 * 1024;

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/loops/{id}/fires", "list_fires", Read, "List a loop's fires", list);
    routes.operation("POST /v1/loops/{id}/fires", "fire_loop", KeyScope::Fire, "Ask for a run", fire);
}

async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<FireList>> {
    Ok(Json(fires::list(&app, &caller, id(&loop_id, "loop")?, &page).await?.into()))
}

async fn fire(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    IdempotencyKey(key): IdempotencyKey,
    Body(body): Body<FireBody>,
) -> ApiResult<Accepted<Fire>> {
    let call = checked_call(body, key)?;
    Ok(Accepted(fires::fire(&app, &caller, id(&loop_id, "loop")?, &call).await?))
}

/// Checks the size of a request's payload and the keys that it overrides.
pub(crate) fn checked_call(body: FireBody, idempotency_key: Option<String>) -> Result<FireCall, Denied> {
    let payload = body.payload.map(|payload| payload.to_string());
    if payload.as_ref().is_some_and(|payload| payload.len() > LARGEST_PAYLOAD) {
        return Err(Denied::invalid("payload", "it is over 64 KiB", "send only what the agent needs"));
    }
    let with = Overrides::from_json(&body.with.unwrap_or_default()).map_err(Denied::Invalid)?;
    Ok(FireCall { payload, inputs: body.inputs.unwrap_or_default(), with, idempotency_key, ..FireCall::default() })
}
