//! The routes for contexts: each one's document, the document's versions and the feed.

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use rondo_api::{ContextEntryList, ContextList, DocumentEdit, FeedPost};
use rondo_app::{App, memory::contexts};
use rondo_core::{
    identity::access::{
        Author::Person,
        Denied,
        KeyScope::{Read, Write},
    },
    memory::contexts::{ContextEntry, ContextPart},
};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, Paging},
    routes::Routes,
    status::Created,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/contexts", "list_contexts", Read, "List all contexts", list);
    routes.operation("GET /v1/contexts/{name}", "get_context", Read, "Read a context's document", show);
    routes.operation("PUT /v1/contexts/{name}", "update_context", Write,
        "Write the next version of a context's document", update);
    routes.operation("GET /v1/contexts/{name}/versions", "list_context_versions", Read,
        "List the versions of a context's document", entries).extension(ContextPart::Versions);
    routes.operation("GET /v1/contexts/{name}/feed", "list_context_feed", Read, "List a context's feed", entries)
        .extension(ContextPart::Feed);
    routes.operation("POST /v1/contexts/{name}/feed", "post_to_context_feed", Write, "Post to a context's feed", post);
}

async fn list(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Json<ContextList>> {
    Ok(Json(contexts::list(&app, &caller).await?.into()))
}

async fn show(State(app): State<App>, Auth(caller): Auth, Path(name): Path<String>) -> ApiResult<Json<ContextEntry>> {
    Ok(Json(contexts::document(&app, Person(&caller), &name).await?.ok_or(Denied::NotFound("document"))?))
}

async fn update(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(edit): Body<DocumentEdit>,
) -> ApiResult<Json<ContextEntry>> {
    Ok(Json(contexts::update(&app, Person(&caller), &name, &edit.text, edit.based_on).await?))
}

async fn entries(
    State(app): State<App>,
    Auth(caller): Auth,
    Extension(part): Extension<ContextPart>,
    Path(name): Path<String>,
    Paging(page): Paging,
) -> ApiResult<Json<ContextEntryList>> {
    Ok(Json(contexts::entries(&app, Person(&caller), &name, part, &page).await?.into()))
}

async fn post(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
    Body(post): Body<FeedPost>,
) -> ApiResult<Created<ContextEntry>> {
    Ok(Created(contexts::post_to_feed(&app, Person(&caller), &name, &post.text).await?))
}
