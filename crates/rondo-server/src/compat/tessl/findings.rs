//! Records, reads and changes findings. Each is shown with its latest observations.

use axum::{Json, extract::State};
use rondo_app::{App, memory::findings};
use rondo_compat::tessl;
use rondo_core::{
    identity::access::{Author::Person, Caller, Denied, KeyScope},
    memory::findings::{Finding, FindingEdit},
    page::Page,
};
use serde_json::Value;

use super::{
    error::Result,
    extract::{Body, ProjectRequest},
};
use crate::{
    extract::{id, read},
    status::Created,
};

const MOST_OBSERVATIONS: u16 = 100;

pub(super) async fn list(
    State(app): State<App>,
    ProjectRequest { caller, url, .. }: ProjectRequest,
) -> Result<Json<Value>> {
    let state = url.filter("state").map(tessl::finding_state).transpose()?;
    let page = url.page(&["state", "tag"])?;
    let found = findings::list(&app, Person(&caller), state, url.filter("tag"), &page).await?;
    let mut data = Vec::new();
    for finding in &found.items {
        data.push(view(&app, &caller, finding).await?);
    }
    Ok(Json(url.wrap_list(data, found.has_more)))
}

pub(super) async fn create(
    State(app): State<App>,
    request: ProjectRequest,
    Body(body): Body,
) -> Result<Created<Value>> {
    request.caller.needs(KeyScope::Write)?;
    let created = findings::record(&app, Person(&request.caller), tessl::new_finding(&body)?).await?;
    Ok(Created(answer(&app, &request, &created).await?))
}

pub(super) async fn show(State(app): State<App>, request: ProjectRequest) -> Result<Json<Value>> {
    let finding = findings::find(&app, Person(&request.caller), id(&request.id, "finding")?).await?;
    Ok(Json(answer(&app, &request, &finding).await?))
}

pub(super) async fn update(State(app): State<App>, request: ProjectRequest, Body(body): Body) -> Result<Json<Value>> {
    edit(&app, &request, tessl::finding_edit(&body)?).await
}

pub(super) async fn link(State(app): State<App>, request: ProjectRequest, Body(body): Body) -> Result<Json<Value>> {
    edit(&app, &request, FindingEdit { link: Some(read(body)?), ..FindingEdit::default() }).await
}

pub(super) async fn unlink(State(app): State<App>, request: ProjectRequest, Body(body): Body) -> Result<Json<Value>> {
    let url = request.url.filter("url").or(body["url"].as_str());
    let url = url.ok_or_else(|| Denied::invalid("url", "it is missing", "add it"))?;
    edit(&app, &request, FindingEdit { unlink: Some(url.into()), ..FindingEdit::default() }).await
}

async fn edit(app: &App, request: &ProjectRequest, edit: FindingEdit) -> Result<Json<Value>> {
    let edited = findings::edit(app, Person(&request.caller), id(&request.id, "finding")?, edit).await?;
    Ok(Json(answer(app, request, &edited).await?))
}

async fn answer(app: &App, request: &ProjectRequest, finding: &Finding) -> Result<Value> {
    Ok(request.url.wrap(view(app, &request.caller, finding).await?))
}

/// Shows a finding. A key that may write but not read is shown no observations.
async fn view(app: &App, caller: &Caller, finding: &Finding) -> Result<Value> {
    let page = Page::first(MOST_OBSERVATIONS);
    let observations = match caller.needs(KeyScope::Read) {
        Ok(()) => findings::observations(app, Person(caller), finding.id, &page).await?.items,
        Err(_) => Vec::new(),
    };
    Ok(tessl::resource("finding", finding.id, tessl::describe_finding(finding, &observations, caller.project)))
}
