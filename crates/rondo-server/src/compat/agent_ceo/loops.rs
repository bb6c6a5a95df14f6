//! Makes, reads and steers loops.

use axum::{Json, extract::State};
use rondo_app::{
    App,
    catalog::roles,
    loops::{self, LoopFilter},
};
use rondo_compat::agent_ceo::{self, NewLoop, Signal};
use rondo_core::page::Page;
use serde_json::{Value, json};

use super::{
    error::Result,
    extract::{Body, OrgRequest},
    ticks,
};
use crate::{error::ApiResult, extract::Paging, status::Accepted};

pub(super) async fn capability(State(app): State<App>, OrgRequest { caller, .. }: OrgRequest) -> Result<Json<Value>> {
    let roles = roles::list(&app, &caller).await?;
    Ok(Json(agent_ceo::describe_capability(&caller.org, roles.into_keys())))
}

pub(super) async fn create(
    State(app): State<App>,
    OrgRequest { caller, .. }: OrgRequest,
    Body(new): Body<NewLoop>,
) -> Result<Accepted<Value>> {
    let roles = roles::names(&app, caller.project).await?;
    let created = loops::create(&app, &caller, new.into_edit(&caller.org, &roles)?).await?;
    Ok(Accepted(agent_ceo::describe(&created, &caller)))
}

pub(super) async fn list(
    State(app): State<App>,
    OrgRequest { caller, .. }: OrgRequest,
    paging: ApiResult<Paging>,
) -> Result<Json<Value>> {
    let Paging(page) = paging?;
    let found = loops::list(&app, &caller, LoopFilter::All, &page).await?;
    let loops: Vec<Value> = found.items.iter().map(|loop_| agent_ceo::describe(loop_, &caller)).collect();
    Ok(Json(json!({"count": loops.len(), "loops": loops, "has_more": found.has_more})))
}

pub(super) async fn show(State(app): State<App>, request: OrgRequest) -> Result<Json<Value>> {
    let loop_ = loops::find(&app, &request.caller, request.loop_id()?).await?;
    let runs = ticks::latest(&app, &request.caller, loop_.id, &Page::first(1)).await?;
    Ok(Json(agent_ceo::describe_with_summary(&loop_, &request.caller, runs.last())))
}

pub(super) async fn signal(
    State(app): State<App>,
    request: OrgRequest,
    Body(signal): Body<Signal>,
) -> Result<Json<Value>> {
    let loop_ = loops::command_and_wait(&app, &request.caller, request.loop_id()?, signal.into(), None).await?;
    Ok(Json(agent_ceo::describe(&loop_, &request.caller)))
}
