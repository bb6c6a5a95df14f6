//! The routes by which the operator makes, lists, caps and suspends orgs.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::{CreatedOrg, NewOrg, OrgEdit, OrgList};
use rondo_app::{App, identity::orgs};
use rondo_core::identity::{OrgUsage, access::KeyScope::Admin};

use crate::{
    error::ApiResult,
    extract::{Auth, Body},
    routes::Routes,
    status::Created,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/orgs", "list_orgs", Admin, "List all orgs, with their use of the operator's keys", list);
    routes.operation("POST /v1/orgs", "create_org", Admin, "Make an org", create);
    routes.operation("PATCH /v1/orgs/{name}", "update_org", Admin, "Set an org's allowance, or suspend it", update);
}

async fn list(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<OrgList>> {
    Ok(Json(orgs::list(&app, &caller).await?.into()))
}

async fn create(State(app): State<App>, Auth(caller): Auth, Body(org): Body<NewOrg>) -> ApiResult<Created<CreatedOrg>> {
    let secret = orgs::create(&app, &caller, &org.name).await?;
    Ok(Created(CreatedOrg { name: org.name, admin_key: secret.0 }))
}

async fn update(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(edit): Body<OrgEdit>,
) -> ApiResult<Json<OrgUsage>> {
    Ok(Json(orgs::update(&app, &caller, &name, edit.allowance, edit.is_suspended).await?))
}
