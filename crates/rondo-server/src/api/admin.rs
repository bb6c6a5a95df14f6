//! Projects, roles, users, keys, sign-in links, orgs and the audit log.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use jiff::Timestamp;
use rondo_app::{
    App,
    catalog::roles,
    identity::{
        keys, orgs, projects,
        sessions::{self, LINK_LIFE},
        users,
    },
};
use rondo_core::{
    budget::ProjectLimits,
    identity::{
        ApiKey, Project, User,
        access::{KeyScope, UserRole, UserStatus},
    },
    ids::{ActorId, ProjectId},
    page::Listing,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::list;
use crate::{
    error::ApiResult,
    extract::{Auth, Body, Origin, Paging, id},
    sign_in_url,
};

type Created<T> = ApiResult<(StatusCode, Json<T>)>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewUser {
    name: String,
    role: Option<UserRole>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UserEdit {
    status: UserStatus,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewKey {
    name: String,
    /// By default, that of the key that asks.
    project_id: Option<ProjectId>,
    user_id: Option<ActorId>,
    scopes: Vec<KeyScope>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewOrg {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ProjectKeys {
    #[serde(default)]
    limits: ProjectLimits,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SignInLink")]
pub(super) struct Link {
    url: String,
    #[schemars(with = "String")]
    expires_at: Timestamp,
}

pub(super) async fn sign_in_link(State(app): State<App>, Auth(caller): Auth, Origin(origin): Origin) -> Created<Link> {
    let now = app.now();
    let url = sign_in_url(&origin, &sessions::create_link(&app, &caller).await?);
    Ok((StatusCode::CREATED, Json(Link { url, expires_at: now + LINK_LIFE })))
}

pub(super) async fn projects(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Value>> {
    Ok(list("projects", Listing { items: projects::list(&app, &caller).await?, has_more: false }))
}

pub(super) async fn create_project(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(keys): Body<ProjectKeys>,
) -> Created<Project> {
    Ok((StatusCode::CREATED, Json(projects::save(&app, &caller, None, keys.limits).await?)))
}

pub(super) async fn save_project(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(project): Path<String>,
    Body(keys): Body<ProjectKeys>,
) -> ApiResult<Json<Project>> {
    let project = ProjectId(id(&project, "project")?);
    Ok(Json(projects::save(&app, &caller, Some(project), keys.limits).await?))
}

pub(super) async fn roles(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<Value>> {
    let items = roles::list(&app, &caller).await?.into_iter().map(|(name, keys)| named(&name, keys)).collect();
    Ok(list("roles", Listing { items, has_more: false }))
}

pub(super) async fn save_role(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(keys): Body<Value>,
) -> ApiResult<Json<Value>> {
    roles::save(&app, &caller, &name, &keys).await?;
    Ok(Json(named(&name, keys)))
}

pub(super) async fn users(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<Value>> {
    Ok(list("users", users::list(&app, &caller, &page).await?))
}

pub(super) async fn create_user(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(user): Body<NewUser>,
) -> Created<User> {
    let role = user.role.unwrap_or(UserRole::Member);
    Ok((StatusCode::CREATED, Json(users::create(&app, &caller, &user.name, role).await?)))
}

pub(super) async fn edit_user(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(user): Path<String>,
    Body(edit): Body<UserEdit>,
) -> ApiResult<Json<User>> {
    Ok(Json(users::set_status(&app, &caller, id(&user, "user")?, edit.status).await?))
}

pub(super) async fn keys(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<Value>> {
    Ok(list("keys", keys::list(&app, &caller, &page).await?))
}

pub(super) async fn create_key(State(app): State<App>, Auth(caller): Auth, Body(key): Body<NewKey>) -> Created<Value> {
    let (key, secret) =
        keys::create(&app, &caller, &key.name, key.project_id.unwrap_or(caller.project), key.user_id, key.scopes)
            .await?;
    let mut view = json!(key);
    view["key"] = secret.0.into();
    Ok((StatusCode::CREATED, Json(view)))
}

pub(super) async fn revoke_key(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(key): Path<String>,
) -> ApiResult<Json<ApiKey>> {
    Ok(Json(keys::revoke(&app, &caller, id(&key, "key")?).await?))
}

pub(super) async fn create_org(State(app): State<App>, Auth(caller): Auth, Body(org): Body<NewOrg>) -> Created<Value> {
    let secret = orgs::create(&app, &caller, &org.name).await?;
    Ok((StatusCode::CREATED, Json(json!({"name": org.name, "admin_key": secret.0}))))
}

pub(super) async fn audit(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<Value>> {
    Ok(list("entries", orgs::audit_log(&app, &caller, &page).await?))
}

fn named(name: &str, mut keys: Value) -> Value {
    keys["name"] = name.into();
    keys
}
