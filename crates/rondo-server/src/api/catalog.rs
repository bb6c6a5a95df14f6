//! The routes for a project's environments, connectors, connections, sources and roles.

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use rondo_api::{
    CatalogEntry, ConnectionList, ConnectorList, Deleted, EntryKeys, EnvironmentList, Role, RoleList, SourceList,
};
use rondo_app::{
    App,
    catalog::{entries, roles},
};
use rondo_core::{
    catalog::CatalogKind,
    identity::access::KeyScope::{Admin, Read},
};
use serde_json::Value;

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Origin},
    routes::Routes,
};

/// The fields that an answer adds to an entry's keys, and that are ignored when the answer is sent back to be saved.
const ADDED_FIELDS: [&str; 3] = ["name", "number", "secret_variable_names"];

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/environments", "list_environments", Read,
        "List all environments", list::<EnvironmentList>).extension(CatalogKind::Environment);
    routes.operation("GET /v1/connectors", "list_connectors", Read, "List all connectors", list::<ConnectorList>)
        .extension(CatalogKind::Connector);
    routes.operation("GET /v1/connections", "list_connections", Read, "List all connections", list::<ConnectionList>)
        .extension(CatalogKind::Connection);
    routes.operation("GET /v1/sources", "list_sources", Read, "List all sources", list::<SourceList>)
        .extension(CatalogKind::Source);
    for kind in CatalogKind::ALL {
        let line = |method: &str| format!("{method} /v1/{kind}s/{{name}}");
        routes.operation(&line("GET"), &format!("get_{kind}"), Read, &format!("Read one {kind}"), show)
            .extension(kind);
        routes.operation(&line("PUT"), &format!("save_{kind}"), Admin, &format!("Save one {kind}"), save)
            .extension(kind);
        routes.operation(&line("DELETE"), &format!("delete_{kind}"), Admin, &format!("Delete one {kind}"), delete)
            .extension(kind);
    }
    routes.operation("GET /v1/roles", "list_roles", Read, "List all roles", list_roles);
    routes.operation("PUT /v1/roles/{name}", "save_role", Admin, "Save a role", save_role);
    routes.operation("DELETE /v1/roles/{name}", "delete_role", Admin, "Delete a role", delete_role);
}

async fn list<List: From<Vec<CatalogEntry>>>(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(kind): Extension<CatalogKind>,
    origin: Origin,
) -> ApiResult<Json<List>> {
    let found = entries::list(&app, &caller, kind).await?;
    let all: Vec<_> = found.into_iter().map(|entry| entry_view(entry, &origin)).collect::<Result<_, _>>()?;
    Ok(Json(all.into()))
}

async fn show(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(kind): Extension<CatalogKind>,
    Path(name): Path<String>,
    origin: Origin,
) -> ApiResult<Json<CatalogEntry>> {
    Ok(Json(entry_view(entries::find(&app, &caller, kind, &name).await?, &origin)?))
}

async fn save(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(kind): Extension<CatalogKind>,
    Path(name): Path<String>,
    origin: Origin,
    Body(EntryKeys(mut keys)): Body<EntryKeys>,
) -> ApiResult<Json<CatalogEntry>> {
    if let Some(keys) = keys.as_object_mut().filter(|keys| keys.get("name").is_some_and(|given| *given == name)) {
        keys.retain(|key, _| !ADDED_FIELDS.contains(&key.as_str()));
    }
    Ok(Json(entry_view(entries::save(&app, &caller, kind, &name, keys).await?, &origin)?))
}

async fn delete(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(kind): Extension<CatalogKind>,
    Path(name): Path<String>,
) -> ApiResult<Json<Deleted>> {
    entries::delete(&app, &caller, kind, &name).await?;
    Ok(Json(Deleted { deleted: true }))
}

async fn list_roles(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<RoleList>> {
    let all: Vec<_> = roles::list(&app, &caller).await?.into_iter().map(|(name, keys)| role_view(name, keys)).collect();
    Ok(Json(all.into()))
}

async fn save_role(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(EntryKeys(keys)): Body<EntryKeys>,
) -> ApiResult<Json<Role>> {
    roles::save(&app, &caller, &name, &keys).await?;
    Ok(Json(role_view(name, keys)))
}

async fn delete_role(State(app): State<App>, Auth(caller): Auth, Path(name): Path<String>) -> ApiResult<Json<Deleted>> {
    roles::delete(&app, &caller, &name).await?;
    Ok(Json(Deleted { deleted: true }))
}

fn entry_view(entry: Value, origin: &Origin) -> serde_json::Result<CatalogEntry> {
    serde_json::from_value(origin.complete_webhook_url(entry))
}

fn role_view(name: String, mut keys: Value) -> Role {
    Role { keys: keys.as_object_mut().map(std::mem::take).unwrap_or_default(), name }
}
