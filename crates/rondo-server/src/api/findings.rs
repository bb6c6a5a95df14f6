//! The routes for findings and their observations.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::{FindingList, FindingQuery, ObservationList};
use rondo_app::{App, memory::findings};
use rondo_core::{
    identity::access::{
        Author::Person,
        KeyScope::{Read, Write},
    },
    memory::findings::{Finding, FindingEdit, NewFinding},
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Paging, Params, id},
    routes::Routes,
    status::Created,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/findings", "list_findings", Read, "List findings", list);
    routes.operation("POST /v1/findings", "create_finding", Write, "Record a finding", create);
    routes.operation("GET /v1/findings/{id}", "get_finding", Read, "Read a finding", show);
    routes.operation("PATCH /v1/findings/{id}", "update_finding", Write, "Change, link or observe a finding", update);
    routes.operation("GET /v1/findings/{id}/observations", "list_observations", Read,
        "List a finding's observations", observations);
}

async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(query): Params<FindingQuery>,
    Paging(page): Paging,
) -> ApiResult<Json<FindingList>> {
    Ok(Json(findings::list(&app, Person(&caller), query.state, query.tag.as_deref(), &page).await?.into()))
}

async fn create(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(finding): Body<NewFinding>,
) -> ApiResult<Created<Finding>> {
    Ok(Created(findings::record(&app, Person(&caller), finding).await?))
}

async fn show(State(app): State<App>, Auth(caller): Auth, Path(finding_id): Path<String>) -> ApiResult<Json<Finding>> {
    Ok(Json(findings::find(&app, Person(&caller), id(&finding_id, "finding")?).await?))
}

async fn update(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(finding_id): Path<String>,
    Body(edit): Body<FindingEdit>,
) -> ApiResult<Json<Finding>> {
    Ok(Json(findings::edit(&app, Person(&caller), id(&finding_id, "finding")?, edit).await?))
}

async fn observations(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(finding_id): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<ObservationList>> {
    Ok(Json(findings::observations(&app, Person(&caller), id(&finding_id, "finding")?, &page).await?.into()))
}
