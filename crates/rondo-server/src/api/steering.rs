//! The routes by which a person directs a run: messages, and decisions about a result that waits for approval.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::{DecisionBody, MessageBody};
use rondo_app::{
    App, runs,
    steering::{
        approvals::{self, Decision},
        messages,
    },
};
use rondo_core::{
    fire::Fire,
    identity::access::{
        Caller,
        KeyScope::{Read, Write},
    },
    run::Run,
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, IdempotencyKey, id},
    routes::Routes,
    status::Accepted,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("POST /v1/runs/{id}/messages", "send_message", Write, "Answer, steer or continue a run", send);
    routes.operation("POST /v1/runs/{id}/approve", "approve_run", Write, "Have a waiting result delivered", approve);
    routes.operation("POST /v1/runs/{id}/reject", "reject_run", Write, "End a waiting run, or send it back", reject);
}

async fn send(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run_id): Path<String>,
    IdempotencyKey(key): IdempotencyKey,
    Body(MessageBody { text }): Body<MessageBody>,
) -> ApiResult<Accepted<Fire>> {
    Ok(Accepted(messages::send(&app, &caller, id(&run_id, "run")?, &text, key.as_deref()).await?))
}

async fn approve(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run_id): Path<String>,
    Body(body): Body<DecisionBody>,
) -> ApiResult<Json<Run>> {
    decide(&app, &caller, &run_id, true, &body).await
}

async fn reject(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run_id): Path<String>,
    Body(body): Body<DecisionBody>,
) -> ApiResult<Json<Run>> {
    decide(&app, &caller, &run_id, false, &body).await
}

async fn decide(
    app: &App,
    caller: &Caller,
    run_id: &str,
    is_approved: bool,
    body: &DecisionBody,
) -> ApiResult<Json<Run>> {
    // The answer shows the run, and nobody should decide about what they may not see.
    caller.needs(Write).and(caller.needs(Read))?;
    let run_id = id(run_id, "run")?;
    let decision = Decision { is_approved, text: body.text.as_deref(), digest: body.digest.as_deref() };
    approvals::decide(app, caller, run_id, decision).await?;
    Ok(Json(runs::view(app, run_id).await?))
}
