//! Lists a loop's latest ticks, and their outputs.

use axum::{Json, extract::State};
use rondo_app::{
    App,
    loops::{self, trends},
    runs::{self, RunFilter, artifacts},
};
use rondo_compat::agent_ceo::{self, PREVIEW_BYTES};
use rondo_core::{
    identity::access::Caller,
    ids::LoopId,
    page::Page,
    run::{Run, RunStatus},
};
use serde_json::{Value, json};

use super::{error::Result, extract::OrgRequest};
use crate::{error::ApiResult, extract::Paging};

pub(super) async fn list(
    State(app): State<App>,
    request: OrgRequest,
    paging: ApiResult<Paging>,
) -> Result<Json<Value>> {
    let id = request.loop_id()?;
    let Paging(page) = paging?;
    let runs = latest(&app, &request.caller, id, &page).await?;
    // The loop is read after its runs, so that `total` is never under `count`.
    let loop_ = loops::find(&app, &request.caller, id).await?;
    let ticks: Vec<Value> = runs.iter().map(|run| agent_ceo::describe_tick(&loop_, run)).collect();
    Ok(Json(json!({"loop_id": id, "count": ticks.len(), "total": loop_.state.finished_runs, "ticks": ticks})))
}

/// Lists the outputs of the latest ticks. The parameter `limit` counts ticks, and not outputs.
pub(super) async fn outputs(
    State(app): State<App>,
    request: OrgRequest,
    paging: ApiResult<Paging>,
) -> Result<Json<Value>> {
    let loop_ = loops::find(&app, &request.caller, request.loop_id()?).await?;
    let Paging(page) = paging?;
    let mut outputs = Vec::new();
    for run in latest(&app, &request.caller, loop_.id, &page).await? {
        for artifact in run.artifacts.iter().filter(|artifact| agent_ceo::is_output(artifact)) {
            let preview = artifacts::open(&app, run.id, &artifact.name, 0).await?.read(PREVIEW_BYTES).await?;
            outputs.push(agent_ceo::describe_output(&loop_, &run, artifact, &preview));
        }
    }
    let total = trends::count_work(&app, &loop_).await?;
    Ok(Json(json!({"loop_id": loop_.id, "count": outputs.len(), "total": total, "outputs": outputs})))
}

/// Gives a page of the loop's latest finished runs, with the oldest of them first.
pub(super) async fn latest(app: &App, caller: &Caller, loop_id: LoopId, page: &Page) -> Result<Vec<Run>> {
    let finished = RunFilter::new(Some(loop_id), Some(RunStatus::Finished));
    let mut runs = runs::list(app, caller, finished, page).await?.items;
    runs.reverse();
    Ok(runs)
}
