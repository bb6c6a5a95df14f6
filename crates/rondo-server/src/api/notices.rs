//! The inbox, and the test of a connection.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_app::{
    App,
    notices::{channels, inbox},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    error::ApiResult,
    extract::{Auth, Paging, Params, id},
};

#[derive(Deserialize)]
pub(super) struct Filter {
    #[serde(default)]
    unread: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Tested {
    works: bool,
    error: Option<String>,
}

pub(super) async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(filter): Params<Filter>,
    Paging(page): Paging,
) -> ApiResult<Json<Value>> {
    Ok(super::list("notices", inbox::list(&app, &caller, filter.unread, &page).await?))
}

pub(super) async fn mark_read(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(notice): Path<String>,
) -> ApiResult<Json<Value>> {
    inbox::mark_read(&app, &caller, id(&notice, "notice")?).await?;
    Ok(Json(json!({})))
}

pub(super) async fn test_connection(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
) -> ApiResult<Json<Tested>> {
    let error = channels::test_connection(&app, &caller, &name).await?;
    Ok(Json(Tested { works: error.is_none(), error }))
}
