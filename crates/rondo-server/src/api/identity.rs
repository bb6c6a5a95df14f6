//! The routes for projects, users, keys, sign-in links and the audit log.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::{
    AuditList, CreatedKey, KeyList, NewKey, NewUser, ProjectKeys, ProjectList, RoleChoice, SignInLink, UserEdit,
    UserList,
};
use rondo_app::{
    App,
    identity::{
        keys, orgs, projects,
        sessions::{self, LINK_LIFE},
        users,
    },
};
use rondo_core::{
    identity::{
        ApiKey, Project, User,
        access::{
            KeyScope::{Admin, Read},
            UserRole,
        },
    },
    ids::ProjectId,
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Origin, Paging, id},
    routes::Routes,
    status::Created,
    web::sign_in_url,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/projects", "list_projects", Admin, "List all projects", list_projects);
    routes.operation("POST /v1/projects", "create_project", Admin, "Make a project", create_project);
    routes.operation("PUT /v1/projects/{id}", "save_project", Admin, "Set a project's limits", save_project);
    routes.operation("GET /v1/users", "list_users", Admin, "List users", list_users);
    routes.operation("POST /v1/users", "create_user", Admin, "Add a user", create_user);
    routes.operation("PATCH /v1/users/{id}", "update_user", Admin, "Change a user's status", update_user);
    routes.operation("PUT /v1/users/{id}/role", "set_user_role", Admin, "Change a user's role", set_user_role);
    routes.operation("GET /v1/keys", "list_keys", Admin, "List keys", list_keys);
    routes.operation("POST /v1/keys", "create_key", Admin, "Make a key, which is shown once as `key`", create_key);
    routes.operation("DELETE /v1/keys/{id}", "revoke_key", Admin, "Revoke a key", revoke_key);
    routes.operation("POST /v1/sign_in_links", "create_sign_in_link", Read,
        "Make a one-time link to the web app", create_sign_in_link);
    routes.operation("GET /v1/audit", "list_audit_entries", Admin, "Read the audit log", list_audit_entries);
}

async fn list_projects(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<ProjectList>> {
    Ok(Json(projects::list(&app, &caller).await?.into()))
}

async fn create_project(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(keys): Body<ProjectKeys>,
) -> ApiResult<Created<Project>> {
    Ok(Created(projects::save(&app, &caller, None, keys.limits).await?))
}

async fn save_project(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(project_id): Path<String>,
    Body(keys): Body<ProjectKeys>,
) -> ApiResult<Json<Project>> {
    let project_id = ProjectId(id(&project_id, "project")?);
    Ok(Json(projects::save(&app, &caller, Some(project_id), keys.limits).await?))
}

async fn list_users(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<UserList>> {
    Ok(Json(users::list(&app, &caller, &page).await?.into()))
}

async fn create_user(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(user): Body<NewUser>,
) -> ApiResult<Created<User>> {
    let role = user.role.unwrap_or(UserRole::Member);
    Ok(Created(users::create(&app, &caller, &user.name, role).await?))
}

async fn update_user(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(user_id): Path<String>,
    Body(edit): Body<UserEdit>,
) -> ApiResult<Json<User>> {
    Ok(Json(users::edit(&app, &caller, id(&user_id, "user")?, None, Some(edit.status)).await?))
}

async fn set_user_role(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(user_id): Path<String>,
    Body(choice): Body<RoleChoice>,
) -> ApiResult<Json<User>> {
    Ok(Json(users::edit(&app, &caller, id(&user_id, "user")?, Some(choice.role), None).await?))
}

async fn list_keys(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<KeyList>> {
    Ok(Json(keys::list(&app, &caller, &page).await?.into()))
}

async fn create_key(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(key): Body<NewKey>,
) -> ApiResult<Created<CreatedKey>> {
    let project_id = key.project_id.unwrap_or(caller.project);
    let (record, secret) = keys::create(&app, &caller, &key.name, project_id, key.user_id, key.scopes).await?;
    Ok(Created(CreatedKey { record, key: secret.0 }))
}

async fn revoke_key(State(app): State<App>, Auth(caller): Auth, Path(key_id): Path<String>) -> ApiResult<Json<ApiKey>> {
    Ok(Json(keys::revoke(&app, &caller, id(&key_id, "key")?).await?))
}

async fn create_sign_in_link(
    State(app): State<App>,
    Auth(caller): Auth,
    Origin(origin): Origin,
) -> ApiResult<Created<SignInLink>> {
    let expires_at = app.now() + LINK_LIFE;
    let url = sign_in_url(&origin, &sessions::create_link(&app, &caller).await?);
    Ok(Created(SignInLink { url, expires_at }))
}

async fn list_audit_entries(
    State(app): State<App>,
    Auth(caller): Auth,
    Paging(page): Paging,
) -> ApiResult<Json<AuditList>> {
    Ok(Json(orgs::audit_log(&app, &caller, &page).await?.into()))
}
