//! Runs and their artifacts.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
    response::Response,
};
use rondo_app::{
    App,
    runs::{self, RunFilter, artifacts},
};
use rondo_core::run::{Run, RunStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    download::download_of,
    error::ApiResult,
    extract::{Auth, Paging, Params, id},
};

#[derive(Deserialize)]
pub(super) struct Filter {
    loop_id: Option<String>,
    status: Option<RunStatus>,
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    let of = filter.loop_id.map(|of| id(&of, "loop")).transpose()?;
    Ok(super::list("runs", runs::list(&app, &caller, RunFilter::new(of, filter.status), &page).await?))
}

pub(super) async fn show(State(app): State<App>, Auth(caller): Auth, Path(run): Path<String>) -> ApiResult<Json<Run>> {
    Ok(Json(runs::find(&app, &caller, id(&run, "run")?).await?))
}

pub(super) async fn cancel(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run): Path<String>,
) -> ApiResult<(StatusCode, Json<Value>)> {
    runs::cancel(&app, &caller, id(&run, "run")?).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({}))))
}

pub(super) async fn redeliver(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run): Path<String>,
) -> ApiResult<(StatusCode, Json<Value>)> {
    runs::redeliver(&app, &caller, id(&run, "run")?).await?;
    Ok((StatusCode::ACCEPTED, Json(json!({}))))
}

pub(super) async fn artifact(
    State(app): State<App>,
    Auth(caller): Auth,
    Path((run, name)): Path<(String, String)>,
) -> ApiResult<Response> {
    let run = runs::find(&app, &caller, id(&run, "run")?).await?;
    Ok(download_of(artifacts::open(&app, run.id, &name, 0).await?))
}
