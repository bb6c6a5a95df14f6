//! The routes for the inbox, and for the test of a connection.

use axum::{
    Json,
    extract::{Path, State},
};
use rondo_api::{ConnectionTest, NoticeList, NoticeQuery, ReadNotice};
use rondo_app::{App, catalog::health, notices::inbox};
use rondo_core::{
    catalog::CatalogKind,
    identity::access::KeyScope::{Admin, Read, Write},
};

use crate::{
    error::ApiResult,
    extract::{Auth, Paging, Params, id},
    routes::Routes,
};

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/notices", "list_notices", Read, "List notices", list);
    routes.operation("POST /v1/notices/{id}/read", "mark_notice_read", Write, "Mark a notice as read", mark_read);
    routes.operation("POST /v1/connections/{name}/test", "test_connection", Admin,
        "Test a connection", test_connection);
}

async fn list(
    State(app): State<App>,
    Auth(caller): Auth,
    Params(query): Params<NoticeQuery>,
    Paging(page): Paging,
) -> ApiResult<Json<NoticeList>> {
    Ok(Json(inbox::list(&app, &caller, query.unread, &page).await?.into()))
}

async fn mark_read(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(notice_id): Path<String>,
) -> ApiResult<Json<ReadNotice>> {
    let notice_id = id(&notice_id, "notice")?;
    inbox::mark_read(&app, &caller, notice_id).await?;
    Ok(Json(ReadNotice { id: notice_id }))
}

async fn test_connection(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(name): Path<String>,
) -> ApiResult<Json<ConnectionTest>> {
    let error = health::test(&app, &caller, CatalogKind::Connection, &name).await?;
    Ok(Json(ConnectionTest { works: error.is_none(), error }))
}
