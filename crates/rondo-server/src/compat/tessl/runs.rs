//! Run now, and launch runs. Every run of the project is one.

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use rondo_app::{
    App,
    catalog::environments,
    fires::{self, Call, Via},
    identity::users,
    loops::{self, LoopFilter},
    runs::{self, RunFilter, artifacts},
};
use rondo_compat::tessl::{self, Launch, RESULT_FILE};
use rondo_core::{
    identity::access::{Action, Caller, Denied, KeyScope},
    ids::RunId,
    page::Page,
    run::Run,
    text,
};
use serde_json::{Value, json};

use super::{
    conventions::{Answer, Asked, Body, Error, WithStatus, resource},
    loops::home,
};
use crate::extract::{id, idempotency_key};

pub(super) async fn trigger(State(app): State<App>, asked: Asked, headers: HeaderMap, Body(body): Body) -> WithStatus {
    asked.caller.needs(KeyScope::Fire)?;
    let (inputs, with) = tessl::read_call(&body)?;
    let request =
        body["requestId"].as_str().map(|id| text::one_line(id, 255)).or(idempotency_key(&headers, "Idempotency-Key")?);
    let of = match asked.is_by_name {
        true => {
            loops::list(&app, &reading(&asked), LoopFilter::Named(&asked.id), &Page::first(1))
                .await?
                .items
                .pop()
                .ok_or(Denied::NotFound("action"))?
                .id
        }
        false => id(&asked.id, "loop")?,
    };
    let call = Call { idempotency_key: request, via: Via::NoTrigger, inputs, with, ..Call::default() };
    let fire = fires::fire(&app, &asked.caller, of, &call).await?;
    let attributes = json!({
        "loopId": of, "verdict": fire.admission.verdict, "code": fire.admission.reason, "message": fire.admission.detail,
        "launchRunId": fire.run_id, "createdAt": fire.created_at,
    });
    let mut answer = asked.one(resource("loop", of, Value::Null));
    answer["data"] = resource("trigger-request", fire.id, attributes);
    Ok((StatusCode::ACCEPTED, answer))
}

pub(super) async fn list(State(app): State<App>, asked: Asked) -> Answer {
    let page = asked.page(&["status", "loopId"])?;
    let wanted = tessl::statuses_of(asked.filter("status"))?;
    let of = asked.filter("loopId").map(|of| id(of, "loop")).transpose()?;
    let found =
        runs::list(&app, &asked.caller, RunFilter { loop_id: of, statuses: wanted.0, outcomes: wanted.1 }, &page)
            .await?;
    let mut data = Vec::new();
    for run in &found.items {
        data.push(resource("launch-run", run.id, attributes(&app, &asked, run).await?));
    }
    Ok(asked.many(data, found.has_more))
}

pub(super) async fn launch(State(app): State<App>, asked: Asked, Body(body): Body) -> WithStatus {
    asked.caller.needs(KeyScope::Write)?;
    asked.check_workspace(body["workspaceName"].as_str())?;
    let directory = environments::directory(&app, &asked.caller).await?;
    let environment = directory.environments.iter().find(|entry| json!(entry.id) == body["environmentId"]);
    if environment.is_none() && !body["environmentId"].is_null() {
        return Err(Denied::invalid("environmentId", "there is no such environment", "give one that is listed").into());
    }
    // `owner/name` is on the first forge that serves it.
    let repo = body["repo"].as_str().unwrap_or_default().trim();
    let places =
        directory.forges.iter().map(|(_, forge)| format!("{}{repo}", forge.url)).chain([format!("https://{repo}")]);
    let repo = { places }.find(|place| directory.serving(place).is_some()).unwrap_or(repo.to_owned());
    let launch = Launch::read(&body, environment.map(|entry| entry.name.as_str()), &home(Some(&repo), &directory))?;
    start(&app, &asked, launch, None).await
}

pub(super) async fn resume(State(app): State<App>, asked: Asked, Body(body): Body) -> WithStatus {
    asked.caller.needs(KeyScope::Write)?;
    let run = runs::find(&app, &asked.caller, id(&asked.id, "run")?).await?;
    let of = loops::find(&app, &asked.caller, run.loop_id).await?;
    let stored = runs::load(&app, run.id).await?;
    let (launch, payload) = tessl::resume(&run, &stored.definition, &of, &body)?;
    start(&app, &asked, launch, Some(payload.to_string())).await
}

pub(super) async fn show(State(app): State<App>, asked: Asked) -> Answer {
    detail(&app, &asked, &runs::find(&app, &asked.caller, id(&asked.id, "run")?).await?).await
}

pub(super) async fn cancel(State(app): State<App>, asked: Asked) -> WithStatus {
    let run: RunId = id(&asked.id, "run")?;
    runs::cancel(&app, &asked.caller, run).await?;
    Ok((StatusCode::ACCEPTED, asked.one(resource("launch-run", run, json!({})))))
}

/// One line of JSON for each line of the transcript.
pub(super) async fn logs(State(app): State<App>, asked: Asked) -> Result<Response, Error> {
    let run = runs::find(&app, &asked.caller, id(&asked.id, "run")?).await?.id;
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

async fn start(app: &App, asked: &Asked, Launch { edit, inputs }: Launch, payload: Option<String>) -> WithStatus {
    let run = fires::launch(&app, &asked.caller, edit, &Call { inputs, payload, ..Call::default() }).await?;
    Ok((StatusCode::CREATED, detail(app, asked, &runs::view(&app, run).await?).await?))
}

async fn detail(app: &App, asked: &Asked, run: &Run) -> Answer {
    let mut shown = attributes(app, asked, run).await?;
    shown["workspaceId"] = shown["workspace"]["id"].clone();
    shown["workflowId"] = json!(run.id);
    shown["createdBy"] = shown["createdBy"]["id"].clone();
    if shown["hasResult"] == true {
        let result = artifacts::open(&app, run.id, RESULT_FILE, 0).await?.read(u64::MAX).await?;
        shown["result"] = text::decode(&result).ok().and_then(|text| text.parse().ok()).unwrap_or_default();
    }
    Ok(asked.one(resource("launch-run", run.id, shown)))
}

async fn attributes(app: &App, asked: &Asked, run: &Run) -> Result<Value, Error> {
    let stored = runs::load(&app, run.id).await?;
    let of = loops::find_for(&app, &asked.caller, run.loop_id, Action::ReadRuns).await?;
    let creator = users::behind(&app, of.state.ownership.creator).await?.map(|user| user.name);
    Ok(tessl::describe_run(
        run,
        (&stored.definition, stored.subject.as_ref()),
        &of,
        &asked.caller.org,
        creator.as_deref(),
    ))
}

/// Whoever may fire an action may learn whether it exists.
fn reading(asked: &Asked) -> Caller {
    Caller { scopes: vec![KeyScope::Read], ..asked.caller.clone() }
}
