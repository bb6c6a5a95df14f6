//! Findings and their observations.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use rondo_app::{App, memory::findings};
use rondo_core::{
    identity::access::Author::Person,
    memory::findings::{Finding, FindingEdit, FindingState, NewFinding},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Paging, Params, id},
};

#[derive(Deserialize)]
pub(super) struct Filter {
    state: Option<FindingState>,
    tag: Option<String>,
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    Ok(super::list(
        "findings",
        findings::list(&app, Person(&caller), filter.state, filter.tag.as_deref(), &page).await?,
    ))
}

pub(super) async fn create(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(new): Body<NewFinding>,
) -> ApiResult<(StatusCode, Json<Finding>)> {
    Ok((StatusCode::CREATED, Json(findings::record(&app, Person(&caller), new).await?)))
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(finding): Path<String>,
) -> ApiResult<Json<Finding>> {
    Ok(Json(findings::find(&app, Person(&caller), id(&finding, "finding")?).await?))
}

pub(super) async fn edit(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(finding): Path<String>,
    Body(edit): Body<FindingEdit>,
) -> ApiResult<Json<Finding>> {
    Ok(Json(findings::edit(&app, Person(&caller), id(&finding, "finding")?, edit).await?))
}

pub(super) async fn observations(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(finding): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    Ok(super::list(
        "observations",
        findings::observations(&app, Person(&caller), id(&finding, "finding")?, &page).await?,
    ))
}
