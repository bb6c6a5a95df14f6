//! Loops: their definitions, their fires, and orders to them.

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use jiff::Timestamp;
use rondo_app::{
    App,
    catalog::environments,
    fires::{self, Call},
    loops::{self, LoopFilter},
    pulls, repository,
};
use rondo_core::{
    catalog::templates,
    definition::{Overrides, as_list},
    events::ForgeKind,
    fire::Fire,
    identity::access::{Caller, Denied, Visibility},
    ids::{ActorId, LoopId},
    loops::{
        Loop, LoopCommand, LoopStatus, Receipt,
        edit::Edit,
        history::{Declared, Move},
    },
    page::Listing,
    run::backoff::Backoff,
    text::template::Inputs,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Paging, Params, id, idempotency_key, read},
};

const LARGEST_PAYLOAD: usize = 64 * 1024;

#[derive(Deserialize)]
pub(super) struct Filter {
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FireBody {
    payload: Option<Value>,
    /// They come before the loop's own.
    inputs: Option<Inputs>,
    /// Keys that differ for this run, as in a trigger's `with`.
    with: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OrderBody {
    reason: Option<String>,
}

/// The keys of a loop file with `instructions`, and optionally `visibility` and `take_ownership`. A new loop may have
/// `from_template`, whose keys the others are merged into.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "LoopKeys")]
pub(crate) struct Keys(pub(crate) Map<String, Value>);

/// A loop's state, beside the keys of its definition.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Loop")]
pub(crate) struct View {
    id: LoopId,
    status: LoopStatus,
    status_by: Option<String>,
    status_reason: Option<String>,
    archived: bool,
    visibility: Visibility,
    owner_id: Option<ActorId>,
    revision: u64,
    /// The file that it is kept in.
    declared: Option<Declared>,
    pending_move: Option<Move>,
    #[schemars(with = "Option<String>")]
    next_slot: Option<Timestamp>,
    awaits: Option<Backoff>,
    finished_runs: u64,
    failures_in_a_row: u64,
    receipt: Option<Receipt>,
    #[schemars(with = "String")]
    created_at: Timestamp,
    #[schemars(with = "String")]
    updated_at: Timestamp,
    #[serde(flatten)]
    keys: Map<String, Value>,
}

pub(super) async fn create(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(keys): Body<Keys>,
) -> ApiResult<(StatusCode, Json<View>)> {
    let keys = with_template(&app, &caller, keys).await?;
    Ok((StatusCode::CREATED, Json(view(&loops::create(&app, &caller, edit(keys, false)?).await?))))
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    let Listing { items, has_more } =
        loops::list(&app, &caller, filter.name.as_deref().map_or(LoopFilter::All, LoopFilter::Named), &page).await?;
    Ok(super::list("loops", Listing { items: items.iter().map(view).collect(), has_more }))
}

pub(super) async fn show(State(app): State<App>, Auth(caller): Auth, Path(of): Path<String>) -> ApiResult<Json<View>> {
    Ok(Json(view(&loops::find(&app, &caller, id(&of, "loop")?).await?)))
}

pub(super) async fn replace(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
    Body(keys): Body<Keys>,
) -> ApiResult<Json<Value>> {
    Ok(Json(answer(&caller, &loops::edit(&app, &caller, id(&of, "loop")?, |_| edit(keys, false)).await?)))
}

pub(super) async fn patch(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
    Body(keys): Body<Keys>,
) -> ApiResult<Json<Value>> {
    Ok(Json(answer(&caller, &loops::edit(&app, &caller, id(&of, "loop")?, |_| edit(keys, true)).await?)))
}

pub(super) async fn move_to_repository(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
) -> ApiResult<Json<Value>> {
    Ok(Json(answer(&caller, &repository::move_loop(&app, &caller, id(&of, "loop")?).await?)))
}

/// A stop answers with its receipt, and every other order with the loop.
pub(super) async fn order(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
    Extension(order): Extension<LoopCommand>,
    Body(body): Body<OrderBody>,
) -> ApiResult<Json<Value>> {
    let ordered = loops::command_and_wait(&app, &caller, id(&of, "loop")?, order, body.reason).await?;
    Ok(Json(if order == LoopCommand::Stop { json!(ordered.state.receipt) } else { answer(&caller, &ordered) }))
}

pub(super) async fn fire(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
    headers: HeaderMap,
    Body(body): Body<FireBody>,
) -> ApiResult<(StatusCode, Json<Fire>)> {
    let call = body.into_call(idempotency_key(&headers, "Idempotency-Key")?)?;
    Ok((StatusCode::ACCEPTED, Json(fires::fire(&app, &caller, id(&of, "loop")?, &call).await?)))
}

pub(super) async fn fires(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    Ok(super::list("fires", fires::list(&app, &caller, id(&of, "loop")?, &page).await?))
}

pub(super) async fn pulls(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    let (pulls, totals) = pulls::list(&app, &caller, id(&of, "loop")?, &page).await?;
    let mut listed = super::list("pull_requests", pulls);
    listed["totals"] = json!(totals);
    Ok(listed)
}

pub(super) async fn revisions(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(of): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    Ok(super::list("revisions", loops::revisions(&app, &caller, id(&of, "loop")?, &page).await?))
}

impl FireBody {
    pub(crate) fn into_call(self, idempotency_key: Option<String>) -> Result<Call, Denied> {
        let payload = self.payload.map(|payload| payload.to_string());
        if payload.as_ref().is_some_and(|payload| payload.len() > LARGEST_PAYLOAD) {
            return Err(Denied::invalid("payload", "it is over 64 KiB", "send only what the agent needs"));
        }
        let with = Overrides::from_json(&self.with.unwrap_or_default()).map_err(Denied::Invalid)?;
        Ok(Call { payload, inputs: self.inputs.unwrap_or_default(), with, idempotency_key, ..Call::default() })
    }
}

/// Merges the keys into those of the template that they name, if they name one.
pub(crate) async fn with_template(app: &App, caller: &Caller, mut keys: Keys) -> anyhow::Result<Keys> {
    let Some(name) = keys.0.shift_remove("from_template") else { return Ok(keys) };
    let given = Value::from(keys.0);
    let directory = environments::directory(&app, caller).await?;
    let forge = as_list(&given["repos"])
        .iter()
        .find_map(|it| Some(directory.serving(it.get("repo").unwrap_or(it).as_str()?)?.1.kind));
    let ready = templates::keys(name.as_str().unwrap_or_default(), forge.unwrap_or(ForgeKind::Github));
    let mut ready = ready.map_err(|problem| Denied::from(problem.at_key("from_template")))?;
    json_patch::merge(&mut ready, &given);
    Ok(read(ready)?)
}

/// Takes out of a body what is about the loop and not part of its definition.
pub(crate) fn edit(Keys(mut keys): Keys, is_partial: bool) -> Result<Edit, Denied> {
    #[derive(Deserialize)]
    struct Rights {
        visibility: Option<Visibility>,
        take_ownership: Option<bool>,
    }
    let rights: Rights =
        read(["visibility", "take_ownership"].into_iter().map(|key| (key, keys.shift_remove(key))).collect())?;
    Ok(Edit {
        keys,
        is_partial,
        visibility: rights.visibility,
        take_ownership: rights.take_ownership == Some(true),
        ..Edit::default()
    })
}

pub(crate) fn answer(caller: &Caller, changed: &Loop) -> Value {
    if caller.may_read(&changed.state.ownership) {
        json!(view(changed))
    } else {
        json!({"id": changed.id, "status": changed.state.status})
    }
}

pub(crate) fn view(Loop { id, definition, revision, created_at, state, .. }: &Loop) -> View {
    View {
        id: *id,
        status: state.status,
        status_by: state.status_by.clone(),
        status_reason: state.status_reason.clone(),
        archived: state.is_archived(),
        visibility: state.ownership.visibility,
        owner_id: state.ownership.owner,
        revision: *revision,
        declared: state.declared.clone(),
        pending_move: state.pending_move.clone(),
        next_slot: state.next_slot(),
        awaits: state.backoff.clone(),
        finished_runs: state.finished_runs,
        failures_in_a_row: state.failures_in_a_row,
        receipt: state.receipt.clone(),
        created_at: *created_at,
        updated_at: state.updated_at.unwrap_or(*created_at),
        keys: definition.keys().as_object().cloned().unwrap_or_default(),
    }
}
