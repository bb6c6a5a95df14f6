//! Starts, reads and cancels launch runs, and fires loops by hand. Every run of the project is shown as a launch run.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use rondo_app::{
    App,
    catalog::environments,
    fires::{self, FireCall, Via},
    identity::users,
    loops,
    runs::{self, RunFilter, artifacts},
};
use rondo_compat::tessl::{self, Launch, RESULT_FILE, RunFacts};
use rondo_core::{
    identity::access::{Action, Caller, Denied, KeyScope},
    ids::RunId,
    run::Run,
    text,
};
use serde_json::{Value, json};

use super::{
    error::Result,
    extract::{Body, ProjectRequest},
};
use crate::{
    extract::{id, idempotency_key},
    status::{Accepted, Created},
};

/// Fires the loop that the path names, by its id or as an action by its name.
pub(super) async fn trigger(
    State(app): State<App>,
    request: ProjectRequest,
    headers: HeaderMap,
    Body(body): Body,
) -> Result<Accepted<Value>> {
    request.caller.needs(KeyScope::Fire)?;
    let (inputs, with) = tessl::read_call(&body)?;
    let request_id = body["requestId"].as_str().map(|id| text::one_line(id, 255));
    let idempotency_key = request_id.or(idempotency_key(&headers, "Idempotency-Key")?);
    let loop_id = match &request.name {
        Some(name) => loops::id_to_fire(&app, &request.caller, name).await?.ok_or(Denied::NotFound("action"))?,
        None => id(&request.id, "loop")?,
    };
    let call = FireCall { idempotency_key, via: Via::NoTrigger, inputs, with, ..FireCall::default() };
    let fire = fires::fire(&app, &request.caller, loop_id, &call).await?;
    // A trigger request has no route of its own, so the envelope links to its loop.
    let mut answer = request.url.wrap(tessl::resource("loop", loop_id, Value::Null));
    answer["data"] = tessl::resource("trigger-request", fire.id, tessl::describe_fire(loop_id, &fire));
    Ok(Accepted(answer))
}

pub(super) async fn list(
    State(app): State<App>,
    ProjectRequest { caller, url, .. }: ProjectRequest,
) -> Result<Json<Value>> {
    let page = url.page(&["status", "loopId"])?;
    let (statuses, outcomes) = tessl::statuses_of(url.filter("status"))?;
    let loop_id = url.filter("loopId").map(|given| id(given, "loop")).transpose()?;
    let found = runs::list(&app, &caller, RunFilter { loop_id, statuses, outcomes }, &page).await?;
    let mut data = Vec::new();
    for run in &found.items {
        data.push(tessl::resource("launch-run", run.id, attributes(&app, &caller, run).await?));
    }
    Ok(Json(url.wrap_list(data, found.has_more)))
}

pub(super) async fn launch(
    State(app): State<App>,
    request: ProjectRequest,
    Body(body): Body,
) -> Result<Created<Value>> {
    request.caller.needs(KeyScope::Write)?;
    tessl::check_workspace(&request.caller, body["workspaceName"].as_str())?;
    let directory = environments::directory(&app, &request.caller).await?;
    start(&app, &request, Launch::read(&body, &directory)?).await
}

pub(super) async fn resume(
    State(app): State<App>,
    request: ProjectRequest,
    Body(body): Body,
) -> Result<Created<Value>> {
    request.caller.needs(KeyScope::Write)?;
    let run = runs::find(&app, &request.caller, id(&request.id, "run")?).await?;
    let loop_ = loops::find(&app, &request.caller, run.loop_id).await?;
    let stored = runs::load(&app, run.id).await?;
    start(&app, &request, tessl::resume(&run, &stored.definition, &loop_, &body)?).await
}

pub(super) async fn show(State(app): State<App>, request: ProjectRequest) -> Result<Json<Value>> {
    let run = runs::find(&app, &request.caller, id(&request.id, "run")?).await?;
    Ok(Json(answer(&app, &request, &run).await?))
}

pub(super) async fn cancel(State(app): State<App>, request: ProjectRequest) -> Result<Accepted<Value>> {
    let run: RunId = id(&request.id, "run")?;
    runs::cancel(&app, &request.caller, run).await?;
    Ok(Accepted(request.url.wrap(tessl::resource("launch-run", run, json!({})))))
}

/// Answers with one line of JSON for each line of the run's transcript.
pub(super) async fn logs(State(app): State<App>, request: ProjectRequest) -> Result<Response> {
    let run = runs::find(&app, &request.caller, id(&request.id, "run")?).await?.id;
    let mut log = Vec::new();
    loop {
        match artifacts::transcript(&app, run, log.len() as u64, u64::MAX).await? {
            rest if rest.is_empty() => break,
            rest => log.extend(rest),
        }
    }
    if log.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let line = |text| format!("{}\n", json!({"type": "log", "text": text}));
    let lines: String = String::from_utf8_lossy(&log).lines().map(line).collect();
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], lines).into_response())
}

async fn start(app: &App, request: &ProjectRequest, launch: Launch) -> Result<Created<Value>> {
    let call = FireCall { inputs: launch.inputs, payload: launch.payload, ..FireCall::default() };
    let id = fires::launch(app, &request.caller, launch.edit, &call).await?;
    let run = runs::view(app, id).await?;
    Ok(Created(answer(app, request, &run).await?))
}

/// Answers with one run in full, which includes its result.
async fn answer(app: &App, request: &ProjectRequest, run: &Run) -> Result<Value> {
    let mut attributes = attributes(app, &request.caller, run).await?;
    let result = match run.artifacts.iter().any(|artifact| artifact.name == RESULT_FILE) {
        true => Some(artifacts::open(app, run.id, RESULT_FILE, 0).await?.read(u64::MAX).await?),
        false => None,
    };
    tessl::add_run_detail(&mut attributes, run, result.as_deref());
    Ok(request.url.wrap(tessl::resource("launch-run", run.id, attributes)))
}

async fn attributes(app: &App, caller: &Caller, run: &Run) -> Result<Value> {
    let stored = runs::load(app, run.id).await?;
    let loop_ = loops::find_for(app, caller, run.loop_id, Action::ReadRuns).await?;
    let creator = users::behind(app, loop_.state.ownership.creator).await?;
    let facts = RunFacts {
        loop_: &loop_,
        definition: &stored.definition,
        subject: stored.subject.as_ref(),
        org: &caller.org,
        creator: creator.as_ref().map(|user| user.name.as_str()),
    };
    Ok(tessl::describe_run(run, &facts))
}
