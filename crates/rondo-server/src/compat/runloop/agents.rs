//! Registers, lists and deletes agents.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::Deleted;
use rondo_app::{App, catalog::agents};
use rondo_compat::runloop::{
    Paging,
    agents::{Counts, Filter, List, New, View},
};
use rondo_core::{
    identity::access::{Denied, KeyScope},
    ids::AgentId,
};

use super::extract::Writer;
use crate::{
    error::ApiResult,
    extract::{Auth, Body, Params, id},
};

pub(super) async fn create(
    State(app): State<App>,
    Writer(context): Writer,
    Body(new): Body<New>,
) -> ApiResult<Json<View>> {
    new.check()?;
    let agent = agents::register(&app, &context, new.name, new.version, new.source).await?;
    Ok(Json(agent.into()))
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Params(paging): Params<Paging>,
) -> ApiResult<Json<List>> {
    if filter.is_public == Some(true) {
        return list_public(Auth(caller), Params(filter), Params(paging)).await;
    }
    let found = agents::list(&app, &caller, &filter.into(), &paging.page::<AgentId>()?).await?;
    Ok(Json(List::new(&paging, found)))
}

pub(super) async fn list_public(
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Params(paging): Params<Paging>,
) -> ApiResult<Json<List>> {
    caller.needs(KeyScope::Read)?;
    Ok(Json(List::built_in(&paging, &filter)))
}

pub(super) async fn counts(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Counts>> {
    Ok(Json(agents::count_at_work(&app, &caller).await?.into()))
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(agent): Path<String>,
) -> ApiResult<Json<View>> {
    caller.needs(KeyScope::Read)?;
    match View::built_in(&agent) {
        Some(built_in) => Ok(Json(built_in)),
        None => Ok(Json(agents::find(&app, &caller, id(&agent, "agent")?).await?.into())),
    }
}

pub(super) async fn delete(
    State(app): State<App>,
    Writer(context): Writer,
    Path(agent): Path<String>,
) -> ApiResult<Json<Deleted>> {
    if View::built_in(&agent).is_some() {
        return Err(Denied::Forbidden("a built-in agent cannot be deleted".into()).into());
    }
    agents::delete(&app, &context, id(&agent, "agent")?).await?;
    Ok(Json(Deleted { deleted: true }))
}
