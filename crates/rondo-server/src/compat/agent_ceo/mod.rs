//! agent.ceo's loop API. A tick is a finished run, an output an artifact, and the observer a reviewer.

mod error;
mod spec;

use axum::{
    Json,
    extract::{FromRequestParts, Path, State},
    http::{StatusCode, request::Parts},
};
use rondo_app::{
    App,
    catalog::roles,
    loops::{self, LoopFilter, trends},
    runs::{self, RunFilter, artifacts},
};
use rondo_core::{
    definition::Builtin,
    identity::access::{
        Caller, Denied,
        KeyScope::{Read, Write},
    },
    loops::{Loop, LoopCommand, LoopStatus},
    page::Page,
    run::{Artifact, ArtifactKind, Run, RunStatus},
    text,
};
use serde::Deserialize;
use serde_json::{Value, json};

use self::{
    error::Error,
    spec::{ANNOTATION, Kept, NewLoop, PATTERNS},
};
use crate::{
    error::ApiError,
    extract::{Auth, Body, Paging, id},
    routes::Routes,
};

const PREVIEW_BYTES: u64 = 2000;

type Answer = Result<Json<Value>, Error>;
/// Taken as a result, so that its refusal gets their shape.
type Given<T> = Result<T, ApiError>;

/// A caller whose org is the one in the path, and the loop id that the path may hold.
struct Member(Caller, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Signal {
    signal_type: SignalType,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SignalType {
    Stop,
    Pause,
    Resume,
    Drain,
}

pub(crate) fn add_to(routes: &mut Routes) {
    let line = |method: &str, path: &str| format!("{method} /api/v1/orgs/{{org}}{path}");
    routes
        .add(&line("GET", "/loop/patterns/capability"), Read, "agent.ceo: patterns and agents", capability)
        .gives::<Value>(200);
    routes.add(&line("GET", "/loops"), Read, "agent.ceo: list loops", list).gives::<Value>(200);
    routes.add(&line("POST", "/loops"), Write, "agent.ceo: make a loop", create).takes::<Value>().gives::<Value>(202);
    routes.add(&line("GET", "/loops/{id}"), Read, "agent.ceo: read a loop", show).gives::<Value>(200);
    routes.add(&line("GET", "/loops/{id}/output"), Read, "agent.ceo: the latest ticks", output).gives::<Value>(200);
    routes
        .add(&line("GET", "/loops/{id}/artifacts"), Read, "agent.ceo: the latest outputs", artifacts)
        .gives::<Value>(200);
    routes
        .add(&line("POST", "/loops/{id}/signal"), Write, "agent.ceo: steer a loop", signal)
        .takes::<Value>()
        .gives::<Value>(200);
}

impl FromRequestParts<App> for Member {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Named {
            org: String,
            #[serde(default)]
            id: String,
        }
        let Auth(caller) = Auth::from_request_parts(parts, app).await?;
        match Path::<Named>::from_request_parts(parts, app).await {
            Ok(Path(named)) if named.org == caller.org => Ok(Self(caller, named.id)),
            _ => Err(Denied::Forbidden("the key is not one of this org's".into()).into()),
        }
    }
}

async fn capability(State(app): State<App>, Member(caller, _): Member) -> Answer {
    let mut agents: Vec<String> = roles::list(&app, &caller)
        .await?
        .into_keys()
        .chain([Builtin::Claude, Builtin::Codex].map(|agent| agent.to_string()))
        .collect();
    agents.sort();
    agents.dedup();
    let patterns = PATTERNS.map(|pattern| json!({"pattern_id": pattern, "enabled": true}));
    Ok(Json(json!({"org_id": caller.org, "patterns": patterns, "eligible_agents": agents})))
}

async fn create(
    State(app): State<App>,
    Member(caller, _): Member,
    body: Given<Body<NewLoop>>,
) -> Result<(StatusCode, Json<Value>), Error> {
    // Whoever may make a loop may learn whether a role exists.
    let roles = roles::list(&app, &Caller { scopes: vec![Read], ..caller.clone() }).await?;
    let edit = body?.0.into_edit(&caller.org, |name| roles.contains_key(name))?;
    Ok((StatusCode::ACCEPTED, Json(view(&loops::create(&app, &caller, edit).await?, &caller))))
}

async fn list(State(app): State<App>, Member(caller, _): Member, page: Given<Paging>) -> Answer {
    let listing = loops::list(&app, &caller, LoopFilter::All, &page?.0).await?;
    let loops: Vec<Value> = listing.items.iter().map(|listed| view(listed, &caller)).collect();
    Ok(Json(json!({"count": loops.len(), "loops": loops, "has_more": listing.has_more})))
}

async fn show(State(app): State<App>, Member(caller, of): Member) -> Answer {
    let shown = loops::find(&app, &caller, id(&of, "loop")?).await?;
    let last = runs::list(&app, &caller, RunFilter::new(Some(shown.id), Some(RunStatus::Finished)), &Page::first(1))
        .await?
        .items
        .pop();
    let mut view = view(&shown, &caller);
    view["summary"] = json!(last.as_ref().map(tick_summary));
    Ok(Json(view))
}

async fn output(State(app): State<App>, Member(caller, of): Member, page: Given<Paging>) -> Answer {
    let runs = runs::list(&app, &caller, RunFilter::new(Some(id(&of, "loop")?), Some(RunStatus::Finished)), &page?.0)
        .await?
        .items;
    // Read second, so that `total` is never under `count`.
    let of = loops::find(&app, &caller, id(&of, "loop")?).await?;
    let observer = kept(&of).observer;
    let tick = |run: &Run| {
        let verdict = run.review.as_ref().map(|review| {
            json!({"member_id": observer.as_ref().unwrap_or(&review.reviewer), "verdict": review.verdict, "summary": review.summary})
        });
        json!({"tick_id": run.id, "ran_at": run.created_at, "finished_at": run.finished_at, "outcome": run.outcome,
               "summary": tick_summary(run), "observer": verdict})
    };
    let ticks: Vec<Value> = runs.iter().rev().map(tick).collect();
    Ok(Json(json!({"loop_id": of.id, "count": ticks.len(), "total": of.state.finished_runs, "ticks": ticks})))
}

/// The outputs of the latest ticks; `limit` counts ticks.
async fn artifacts(State(app): State<App>, Member(caller, of): Member, page: Given<Paging>) -> Answer {
    let of = loops::find(&app, &caller, id(&of, "loop")?).await?;
    let kept = kept(&of);
    let mut outputs = Vec::new();
    for run in runs::list(&app, &caller, RunFilter::new(Some(of.id), Some(RunStatus::Finished)), &page?.0)
        .await?
        .items
        .iter()
        .rev()
    {
        let is_work = |artifact: &&Artifact| !matches!(artifact.kind, ArtifactKind::Transcript | ArtifactKind::Review);
        for artifact in run.artifacts.iter().filter(is_work) {
            let start = artifacts::open(&app, run.id, &artifact.name, 0).await?.read(PREVIEW_BYTES).await?;
            outputs.push(json!({
                "member_id": kept.participant.as_ref().unwrap_or(&artifact.made_by),
                "artifact_kind": kept.artifact_kind.clone().unwrap_or(artifact.kind.to_string()),
                "tick_id": run.id,
                "name": artifact.name,
                "preview": text::plain(String::from_utf8_lossy(&start).trim()),
                "created_at": run.finished_at,
            }));
        }
    }
    let total = trends::count_work(&app, &of).await?;
    Ok(Json(json!({"loop_id": of.id, "count": outputs.len(), "total": total, "outputs": outputs})))
}

async fn signal(State(app): State<App>, Member(caller, of): Member, body: Given<Body<Signal>>) -> Answer {
    let order = match body?.0.signal_type {
        SignalType::Stop => LoopCommand::Stop,
        SignalType::Pause => LoopCommand::Pause,
        SignalType::Resume => LoopCommand::Resume,
        SignalType::Drain => LoopCommand::Drain,
    };
    Ok(Json(view(&loops::command_and_wait(&app, &caller, id(&of, "loop")?, order, None).await?, &caller)))
}

fn kept(of: &Loop) -> Kept {
    of.state.annotations.get(ANNOTATION).and_then(|kept| Kept::deserialize(kept).ok()).unwrap_or_default()
}

fn tick_summary(run: &Run) -> String {
    text::one_line(if run.summary.is_empty() { run.detail.as_deref().unwrap_or_default() } else { &run.summary }, 500)
}

fn view(shown: &Loop, caller: &Caller) -> Value {
    let kept = kept(shown);
    let state = &shown.state;
    let definition = &shown.definition;
    let status = if state.status == LoopStatus::Active { "running".to_owned() } else { state.status.to_string() };
    if !caller.may_read(&state.ownership) {
        return json!({"loop_id": shown.id, "status": status});
    }
    json!({
        "loop_id": shown.id,
        "org_id": caller.org,
        "card_id": kept.card_id,
        "pattern_id": kept.pattern_id.as_deref().unwrap_or(PATTERNS[0]),
        "label": definition.keys()["label"].as_str().unwrap_or(&definition.name),
        "status": status,
        "status_reason": state.status_reason,
        "step": state.finished_runs,
        "receipt": state.receipt,
        "created_at": shown.created_at,
    })
}
