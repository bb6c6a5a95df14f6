//! Rondo over HTTP: its own API, and adapters for other products'.
//!
//! A handler only translates. It holds no rule and touches no table, so a loop made through one API is the same loop
//! in every other. The crate is internal and offers no Rust API.

mod api;
mod compat;
mod error;
mod extract;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::get,
};
use rondo_engine::Service;
use serde_json::json;

use crate::error::ApiError;

type App = State<Arc<Service>>;
type Routes = Router<Arc<Service>>;

const LARGEST_BODY: usize = 2 << 20;

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/healthz", get(Json(json!({"status": "ok"}))))
        .nest("/v1", api::routes())
        .nest("/api/v1/orgs/{org}", compat::agent_ceo::routes())
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "not_found", "there is no such route"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "the route does not take this method")
        })
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(service)
}
