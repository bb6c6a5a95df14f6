//! The routes that make, read, change and command loops.

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use rondo_api::{
    ChangedLoop, CommandBody, LoopKeys, LoopList, LoopQuery, LoopView, PullRequestList, RepositoryQuery, RevisionList,
    StopReceipt,
};
use rondo_app::{
    App,
    loops::{self, LoopFilter},
    pulls, repository,
};
use rondo_core::{
    catalog::templates,
    identity::access::{
        Caller, Denied,
        KeyScope::{Read, Write},
        Visibility,
    },
    loops::{Loop, LoopCommand, edit::Edit},
    page::Listing,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Paging, Params, id, read},
    routes::Routes,
    status::Created,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/loops", "list_loops", Read, "List loops", list);
    routes.operation("POST /v1/loops", "create_loop", Write, "Make a loop", create);
    routes.operation("GET /v1/loops/{id}", "get_loop", Read, "Read a loop", show);
    routes.operation("PUT /v1/loops/{id}", "replace_loop", Write, "Replace a loop's keys", replace);
    routes.operation("PATCH /v1/loops/{id}", "update_loop", Write, "Merge keys into a loop", update);
    routes.operation("GET /v1/loops/{id}/revisions", "list_revisions", Read, "List a loop's revisions", revisions);
    routes.operation("GET /v1/loops/{id}/pull_requests", "list_pull_requests", Read,
        "List a loop's pull requests, with `totals`", pull_requests);
    for (command, summary) in [
        (LoopCommand::Pause, "Start no run until the loop is resumed"),
        (LoopCommand::Resume, "Make a loop active again"),
        (LoopCommand::Drain, "Finish the running and queued runs, and take no more"),
        (LoopCommand::Archive, "Stop a loop for good, and free its name"),
    ] {
        let line = format!("POST /v1/loops/{{id}}/{command}");
        routes.operation(&line, &format!("{command}_loop"), Write, summary, apply_command).extension(command);
    }
    routes.operation("POST /v1/loops/{id}/stop", "stop_loop", Write, "End every run now, and get the receipt", stop);
    routes.operation("POST /v1/loops/{id}/move", "move_loop", Write,
        "Move a loop to a repository", move_to_repository);
}

async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(query): Params<LoopQuery>,
    Paging(page): Paging,
) -> ApiResult<Json<LoopList>> {
    let filter = query.name.as_deref().map_or(LoopFilter::All, LoopFilter::Named);
    let Listing { items, has_more } = loops::list(&app, &caller, filter, &page).await?;
    Ok(Json(LoopList { loops: items.iter().map(LoopView::from).collect(), has_more }))
}

async fn create(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(keys): Body<LoopKeys>,
) -> ApiResult<Created<LoopView>> {
    let keys = with_template(keys)?;
    Ok(Created(LoopView::from(&loops::create(&app, &caller, replacing_edit(keys)?).await?)))
}

async fn show(State(app): State<App>, Auth(caller): Auth, Path(loop_id): Path<String>) -> ApiResult<Json<LoopView>> {
    let loop_ = loops::find(&app, &caller, id(&loop_id, "loop")?).await?;
    Ok(Json(LoopView { agents: loops::trends::agent_totals(&app, &loop_).await?, ..LoopView::from(&loop_) }))
}

async fn replace(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Body(keys): Body<LoopKeys>,
) -> ApiResult<Json<ChangedLoop>> {
    let changed = loops::edit(&app, &caller, id(&loop_id, "loop")?, |_| replacing_edit(keys)).await?;
    Ok(Json(changed_loop(&caller, &changed)))
}

async fn update(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Body(keys): Body<LoopKeys>,
) -> ApiResult<Json<ChangedLoop>> {
    let changed = loops::edit(&app, &caller, id(&loop_id, "loop")?, |_| merging_edit(keys)).await?;
    Ok(Json(changed_loop(&caller, &changed)))
}

async fn revisions(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<RevisionList>> {
    Ok(Json(loops::revisions(&app, &caller, id(&loop_id, "loop")?, &page).await?.into()))
}

async fn pull_requests(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<PullRequestList>> {
    let (Listing { items, has_more }, totals) = pulls::list(&app, &caller, id(&loop_id, "loop")?, &page).await?;
    Ok(Json(PullRequestList { pull_requests: items, has_more, totals }))
}

async fn apply_command(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Extension(command): Extension<LoopCommand>,
    Body(body): Body<CommandBody>,
) -> ApiResult<Json<ChangedLoop>> {
    let changed = loops::command_and_wait(&app, &caller, id(&loop_id, "loop")?, command, body.reason).await?;
    Ok(Json(changed_loop(&caller, &changed)))
}

async fn stop(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Body(body): Body<CommandBody>,
) -> ApiResult<Json<StopReceipt>> {
    let stopped = loops::command_and_wait(&app, &caller, id(&loop_id, "loop")?, LoopCommand::Stop, body.reason).await?;
    Ok(Json(StopReceipt(stopped.state.receipt)))
}

async fn move_to_repository(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(loop_id): Path<String>,
    Params(query): Params<RepositoryQuery>,
) -> ApiResult<Json<ChangedLoop>> {
    let changed = repository::move_loop(&app, &caller, id(&loop_id, "loop")?, query.repo.as_deref()).await?;
    Ok(Json(changed_loop(&caller, &changed)))
}

/// Merges the keys into those of the template that they name, if they name one.
pub(crate) fn with_template(mut keys: LoopKeys) -> anyhow::Result<LoopKeys> {
    let Some(name) = keys.0.shift_remove("from_template") else { return Ok(keys) };
    let given = Value::from(keys.0);
    let mut merged = templates::keys(name.as_str().unwrap_or_default())
        .map_err(|problem| Denied::from(problem.at_key("from_template")))?;
    json_patch::merge(&mut merged, &given);
    Ok(read(merged)?)
}

/// Makes an edit that replaces a definition. The loop's ownership and its text are no part of that definition.
fn replacing_edit(LoopKeys(mut keys): LoopKeys) -> Result<Edit, Denied> {
    #[derive(Deserialize)]
    struct OtherKeys {
        visibility: Option<Visibility>,
        take_ownership: Option<bool>,
        text: Option<String>,
    }
    let OtherKeys { visibility, take_ownership, text } =
        read(["visibility", "take_ownership", "text"].into_iter().map(|key| (key, keys.shift_remove(key))).collect())?;
    Ok(Edit {
        keys,
        text,
        is_partial: false,
        visibility,
        take_ownership: take_ownership == Some(true),
        ..Edit::default()
    })
}

/// Makes an edit that merges the keys into a definition.
pub(crate) fn merging_edit(keys: LoopKeys) -> Result<Edit, Denied> {
    Ok(Edit { is_partial: true, ..replacing_edit(keys)? })
}

/// Shows as much of a changed loop as the caller may read.
pub(crate) fn changed_loop(caller: &Caller, loop_: &Loop) -> ChangedLoop {
    if caller.may_read(&loop_.state.ownership) {
        ChangedLoop::Visible(Box::new(loop_.into()))
    } else {
        ChangedLoop::Hidden { id: loop_.id, status: loop_.state.status }
    }
}
