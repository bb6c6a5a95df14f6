//! Agents. The public ones are Rondo's built-in agents.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_app::{App, catalog::agents};
use rondo_core::{
    catalog::registry::{AgentFilter, AgentSource, PackageSource, RegisteredAgent, SourceKind},
    definition::Builtin,
    identity::access::{Caller, Denied, KeyScope},
    ids::AgentId,
    page::{Counted, Listing},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Paged, Paging, Writer, refuse_public};
use crate::{
    error::ApiResult,
    extract::{Auth, Body, Params, id},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewAgent")]
pub(super) struct New {
    name: String,
    version: Option<String>,
    source: Option<AgentSource>,
    is_public: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Agent")]
pub(super) struct View {
    id: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    create_time_ms: i64,
    is_public: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<AgentSource>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AgentCounts")]
pub(super) struct Counts {
    counts: BTreeMap<String, u64>,
    total_count: u64,
}

#[derive(Deserialize)]
pub(super) struct Filter {
    name: Option<String>,
    search: Option<String>,
    version: Option<String>,
    is_public: Option<bool>,
}

pub(super) async fn create(
    State(app): State<App>,
    Writer(writing): Writer,
    Body(new): Body<New>,
) -> ApiResult<Json<View>> {
    refuse_public(new.is_public)?;
    Ok(Json(view(agents::register(&app, &writing, new.name, new.version, new.source).await?)))
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Params(paging): Paged,
) -> ApiResult<Json<Value>> {
    if filter.is_public == Some(true) {
        return public(&caller, &filter, &paging);
    }
    let filter = AgentFilter { name: filter.name, search: filter.search, version: filter.version };
    Ok(paging.list("agents", agents::list(&app, &caller, &filter, &paging.page::<AgentId>()?).await?, view))
}

pub(super) async fn list_public(
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Params(paging): Paged,
) -> ApiResult<Json<Value>> {
    public(&caller, &filter, &paging)
}

pub(super) async fn counts(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Counts>> {
    let counts = agents::count_at_work(&app, &caller).await?;
    Ok(Json(Counts { total_count: counts.values().sum(), counts }))
}

pub(super) async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(agent): Path<String>,
) -> ApiResult<Json<View>> {
    caller.needs(KeyScope::Read)?;
    match built_in().find(|known| known.id == agent) {
        Some(known) => Ok(Json(known)),
        None => Ok(Json(view(agents::find(&app, &caller, id(&agent, "agent")?).await?))),
    }
}

pub(super) async fn delete(
    State(app): State<App>,
    Writer(writing): Writer,
    Path(agent): Path<String>,
) -> ApiResult<Json<Value>> {
    if built_in().any(|known| known.id == agent) {
        return Err(Denied::Forbidden("a built-in agent cannot be deleted".into()).into());
    }
    agents::delete(&app, &writing, id(&agent, "agent")?).await?;
    Ok(Json(json!({})))
}

fn public(caller: &Caller, filter: &Filter, paging: &Paging) -> ApiResult<Json<Value>> {
    caller.needs(KeyScope::Read)?;
    let holds =
        |text: &str, part: &Option<String>| part.as_ref().is_none_or(|part| text.contains(&part.to_lowercase()));
    let is_wanted = |agent: &View| {
        let has_version =
            filter.version.as_ref().is_none_or(|version| version == "latest") || filter.version == agent.version;
        holds(&agent.name, &filter.name) && holds(&agent.id, &filter.search) && has_version
    };
    let wanted: Vec<View> = built_in().filter(is_wanted).collect();
    let total = wanted.len() as u64;
    let mut rest = wanted.into_iter().filter(|agent| Some(&agent.id) > paging.starting_after.as_ref());
    let items = rest.by_ref().take(paging.limit().into()).collect();
    Ok(paging
        .list("agents", Counted { page: Listing { items, has_more: rest.next().is_some() }, total }, |agent| agent))
}

/// In the order of their ids.
fn built_in() -> impl Iterator<Item = View> {
    Builtin::ALL.into_iter().map(|builtin| {
        let package = builtin.package();
        let npm = Some(PackageSource { package_name: package.name, registry_url: None, agent_setup: None });
        View {
            id: format!("agt_{builtin}"),
            name: builtin.to_string(),
            version: package.version,
            create_time_ms: 0,
            is_public: true,
            source: Some(AgentSource { kind: SourceKind::Npm, npm, pip: None, git: None, object: None }),
        }
    })
}

fn view(RegisteredAgent { id, name, version, source, created_at, .. }: RegisteredAgent) -> View {
    let version = version.filter(|_| source.as_ref().is_none_or(|source| source.kind != SourceKind::Object));
    View { id: id.to_string(), name, version, create_time_ms: created_at.as_millisecond(), is_public: false, source }
}
