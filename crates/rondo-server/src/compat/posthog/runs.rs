//! Starts a loop's runs, lists them, and previews the prompt of one.

use std::{num::NonZeroU32, sync::Arc};

use axum::{Extension, Json, extract::State, http::HeaderMap};
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use rondo_app::{
    App,
    fires::{self, FireCall, Via},
    runs::{self, RunFilter},
};
use rondo_compat::posthog::{self, Preview, RunQuery};
use rondo_core::identity::access::{Action, Caller};
use serde_json::Value;

use super::{
    error::{Error, Result},
    extract::{Body, ProjectRequest, SizedBody},
    loops,
};
use crate::{
    error::ApiResult,
    extract::{Params, idempotency_key},
};

const LARGEST_PAYLOAD: usize = 65_536;
const TRIGGERS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
const TRIGGERS_PER_HOUR: NonZeroU32 = NonZeroU32::new(1000).expect("it is not zero");

/// PostHog's rate limits on `trigger/`. Each user has their own, and all service keys of a project share one.
pub(super) struct Throttle([DefaultKeyedRateLimiter<String>; 2]);

impl Throttle {
    pub(super) fn new() -> Self {
        Self(
            [Quota::per_minute(TRIGGERS_PER_MINUTE), Quota::per_hour(TRIGGERS_PER_HOUR)]
                .map(DefaultKeyedRateLimiter::keyed),
        )
    }

    fn check(&self, caller: &Caller) -> Result<()> {
        let key = if caller.is_service { caller.project.0.to_string() } else { caller.actor.to_string() };
        self.0.iter().try_for_each(|limiter| {
            limiter
                .check_key(&key)
                .map_err(|until| Error::Throttled(until.wait_time_from(limiter.clock().now()).as_secs() + 1))
        })
    }
}

pub(super) async fn run(State(app): State<App>, request: ProjectRequest, headers: HeaderMap) -> Result<Json<Value>> {
    let loop_ = loops::find(&app, &request, Action::Use).await?;
    let call = new_call(&headers, "run", Via::NoTrigger)?;
    let fire = fires::fire(&app, &request.caller, loop_.id, &call).await?;
    Ok(Json(posthog::describe_fire(&fire)))
}

pub(super) async fn trigger(
    State(app): State<App>,
    request: ProjectRequest,
    Extension(throttle): Extension<Arc<Throttle>>,
    headers: HeaderMap,
    SizedBody(payload): SizedBody<LARGEST_PAYLOAD>,
) -> Result<Json<Value>> {
    throttle.check(&request.caller)?;
    let loop_ = loops::find(&app, &request, Action::Call).await?;
    let payload = payload.as_object().filter(|fields| !fields.is_empty()).map(|_| payload.to_string());
    let call = FireCall { payload, ..new_call(&headers, "trigger", Via::Trigger)? };
    let fire = fires::fire(&app, &request.caller, loop_.id, &call).await?;
    Ok(Json(posthog::describe_fire(&fire)))
}

pub(super) async fn list(
    State(app): State<App>,
    request: ProjectRequest,
    query: ApiResult<Params<Value>>,
) -> Result<Json<Value>> {
    let Params(query) = query?;
    let RunQuery { page, statuses, outcomes } = RunQuery::read(&query).map_err(Error::Field)?;
    let loop_ = loops::find(&app, &request, Action::ReadRuns).await?;
    let filter = RunFilter { loop_id: Some(loop_.id), statuses, outcomes };
    let found = runs::list(&app, &request.caller, filter, &page).await?;
    Ok(Json(posthog::describe_runs(&found)))
}

pub(super) async fn preview(State(app): State<App>, request: ProjectRequest, Body(body): Body) -> Result<Json<Value>> {
    let preview = Preview::read(&body).map_err(Error::Field)?;
    let loop_ = loops::find(&app, &request, Action::Use).await?;
    Ok(Json(preview.describe(&loop_, app.now())))
}

/// Makes the call for a fire. Its idempotency key includes the route, because each route has keys of its own.
fn new_call(headers: &HeaderMap, route: &str, via: Via) -> Result<FireCall> {
    let idempotency_key = idempotency_key(headers, "Idempotency-Key")?.map(|key| format!("posthog {route} {key}"));
    Ok(FireCall { idempotency_key, may_retry_refusal: true, via, ..FireCall::default() })
}
