//! Starting runs, listing them, and the preview.

use std::{num::NonZeroU32, sync::Arc};

use axum::{Extension, Json, extract::State, http::HeaderMap};
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use rondo_app::{
    App,
    fires::{self, Call, Via},
    runs::{self, RunFilter},
};
use rondo_compat::posthog::{Preview, RunQuery, describe_run, fire_result};
use rondo_core::{
    identity::access::{Action, Caller},
    page::Page,
};
use serde_json::{Value, json};

use super::{Answer, Body, Error, Measured, Member, loops::find};
use crate::{
    error::ApiResult,
    extract::{Params, idempotency_key},
};

const LARGEST_PAYLOAD: usize = 65_536;
const EACH_MINUTE: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
const EACH_HOUR: NonZeroU32 = NonZeroU32::new(1000).expect("it is not zero");

/// Of `trigger/`: for each user, and for all of a project's services together.
pub(super) struct Throttle([DefaultKeyedRateLimiter<String>; 2]);

impl Throttle {
    pub(super) fn new() -> Self {
        Self([Quota::per_minute(EACH_MINUTE), Quota::per_hour(EACH_HOUR)].map(DefaultKeyedRateLimiter::keyed))
    }

    fn admit(&self, caller: &Caller) -> Result<(), Error> {
        let key = if caller.is_service { caller.project.0.to_string() } else { caller.actor.to_string() };
        self.0.iter().try_for_each(|limiter| {
            limiter
                .check_key(&key)
                .map_err(|until| Error::Throttled(until.wait_time_from(limiter.clock().now()).as_secs() + 1))
        })
    }
}

pub(super) async fn run(State(app): State<App>, Member(caller, of): Member, headers: HeaderMap) -> Answer {
    let of = find(&app, &caller, &of, Action::Use).await?;
    let call = call(&headers, "run", Via::NoTrigger)?;
    Ok(Json(fire_result(&fires::fire(&app, &caller, of.id, &call).await?)))
}

pub(super) async fn trigger(
    State(app): State<App>,
    Member(caller, of): Member,
    Extension(throttle): Extension<Arc<Throttle>>,
    headers: HeaderMap,
    Measured(payload): Measured<LARGEST_PAYLOAD>,
) -> Answer {
    throttle.admit(&caller)?;
    let of = find(&app, &caller, &of, Action::Call).await?;
    let payload = payload.as_object().filter(|fields| !fields.is_empty()).map(|_| payload.to_string());
    let call = Call { payload, ..call(&headers, "trigger", Via::Trigger)? };
    Ok(Json(fire_result(&fires::fire(&app, &caller, of.id, &call).await?)))
}

pub(super) async fn runs(
    State(app): State<App>,
    Member(caller, of): Member,
    query: ApiResult<Params<Value>>,
) -> Answer {
    let RunQuery { limit, after, statuses, outcomes } = RunQuery::read(&query?.0).map_err(Error::Field)?;
    let of = find(&app, &caller, &of, Action::ReadRuns).await?;
    let page = Page { limit, starting_after: after.map(|id| id.to_string()) };
    let runs = runs::list(&app, &caller, RunFilter { loop_id: Some(of.id), statuses, outcomes }, &page).await?;
    let next = runs.items.last().filter(|_| runs.has_more).map(RunQuery::cursor_after);
    Ok(Json(json!({"results": runs.items.iter().map(describe_run).collect::<Value>(), "next_cursor": next})))
}

pub(super) async fn preview(State(app): State<App>, Member(caller, of): Member, Body(body): Body) -> Answer {
    let preview = Preview::read(&body).map_err(Error::Field)?;
    Ok(Json(preview.of(&find(&app, &caller, &of, Action::Use).await?, app.now())))
}

/// Each route has idempotency keys of its own.
fn call(headers: &HeaderMap, route: &str, via: Via) -> Result<Call, Error> {
    let idempotency_key = idempotency_key(headers, "Idempotency-Key")?.map(|key| format!("posthog {route} {key}"));
    Ok(Call { idempotency_key, may_retry_refusal: true, via, ..Call::default() })
}
