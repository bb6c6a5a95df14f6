//! The routes for runs and their artifacts.

use axum::{
    Json,
    extract::{Path, State},
    response::Response,
};
use rondo_api::{AcceptedRun, RunList, RunQuery};
use rondo_app::{
    App,
    runs::{self, RunFilter, artifacts},
};
use rondo_core::{
    identity::access::KeyScope::{Read, Write},
    run::Run,
};

use crate::{
    download::download_of,
    error::ApiResult,
    extract::{Auth, Paging, Params, id},
    routes::Routes,
    status::Accepted,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/runs", "list_runs", Read, "List runs", list);
    routes.operation("GET /v1/runs/{id}", "get_run", Read, "Read a run", show);
    routes.operation("POST /v1/runs/{id}/cancel", "cancel_run", Write, "End one run", cancel);
    routes.operation("POST /v1/runs/{id}/redeliver", "redeliver_run", Write, "Try a run's delivery again", redeliver);
    routes.operation("POST /v1/runs/{id}/deliver", "deliver_run", Write, "Offer a patch as a pull request", deliver);
    routes.operation("GET /v1/runs/{id}/artifacts/{*name}", "download_artifact", Read, "Download an artifact", artifact)
        .gives_other(200, "application/octet-stream");
}

async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(query): Params<RunQuery>,
    Paging(page): Paging,
) -> ApiResult<Json<RunList>> {
    let loop_id = query.loop_id.map(|text| id(&text, "loop")).transpose()?;
    Ok(Json(runs::list(&app, &caller, RunFilter::new(loop_id, query.status), &page).await?.into()))
}

async fn show(State(app): State<App>, Auth(caller): Auth, Path(run_id): Path<String>) -> ApiResult<Json<Run>> {
    Ok(Json(runs::find(&app, &caller, id(&run_id, "run")?).await?))
}

async fn cancel(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run_id): Path<String>,
) -> ApiResult<Accepted<AcceptedRun>> {
    let run_id = id(&run_id, "run")?;
    runs::cancel(&app, &caller, run_id).await?;
    Ok(Accepted(AcceptedRun { id: run_id }))
}

async fn redeliver(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run_id): Path<String>,
) -> ApiResult<Accepted<AcceptedRun>> {
    let run_id = id(&run_id, "run")?;
    runs::redeliver(&app, &caller, run_id).await?;
    Ok(Accepted(AcceptedRun { id: run_id }))
}

async fn deliver(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run_id): Path<String>,
) -> ApiResult<Accepted<AcceptedRun>> {
    let run_id = id(&run_id, "run")?;
    runs::deliver(&app, &caller, run_id).await?;
    Ok(Accepted(AcceptedRun { id: run_id }))
}

async fn artifact(
    State(app): State<App>,
    Auth(caller): Auth,
    Path((run_id, name)): Path<(String, String)>,
) -> ApiResult<Response> {
    let run = runs::find(&app, &caller, id(&run_id, "run")?).await?;
    Ok(download_of(artifacts::open(&app, run.id, &name, 0).await?))
}
