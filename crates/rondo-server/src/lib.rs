//! Rondo over HTTP: its own API, adapters for other products', an MCP server and the web app.
//!
//! A handler only translates. It holds no rule and touches no table, so a loop made through one API is the same loop
//! in every other. The crate is internal and offers no Rust API.

mod api;
mod compat;
mod download;
mod error;
mod extract;
mod hooks;
mod mcp;
mod metrics;
mod routes;
mod web;

use std::{num::NonZeroU32, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use governor::Quota;
use rondo_app::App;
use rondo_core::identity::access::KeyScope;
use serde_json::json;
use url::Url;

use crate::{
    error::ApiError,
    extract::{Limiter, PublicUrl},
    routes::Routes,
};

pub use crate::web::sign_in_url;

const LARGEST_BODY: usize = 2 << 20;

/// `rate` is how many requests a second each caller may make, unless it is an admin.
pub fn router(app: App, rate: NonZeroU32, public_url: Option<Url>) -> Router {
    let mut routes = Routes::new();
    api::add_to(&mut routes);
    hooks::add_to(&mut routes);
    routes.add_unlisted("/mcp", any(mcp::answer));
    web::add_to(&mut routes);
    compat::agent_ceo::add_to(&mut routes);
    compat::posthog::add_to(&mut routes);
    compat::runloop::add_to(&mut routes);
    compat::tessl::add_to(&mut routes);
    routes
        .add("GET /metrics", KeyScope::Admin, "Figures for Prometheus", metrics::metrics)
        .gives_other(200, "text/plain");
    routes
        .into_router()
        .route("/healthz", get(Json(json!({"status": "ok"}))))
        .fallback(async |uri: Uri, headers: HeaderMap| match web::is_a_browser(&headers) {
            true => web::not_found(),
            false => in_the_shape_of(&uri, ApiError::new(StatusCode::NOT_FOUND, "not_found", "there is no such route")),
        })
        .method_not_allowed_fallback(async |uri: Uri| {
            in_the_shape_of(
                &uri,
                ApiError::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "method_not_allowed",
                    "the route does not take this method",
                ),
            )
        })
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(Extension(Arc::new(Limiter::keyed(Quota::per_second(rate)))))
        .layer(Extension(PublicUrl(public_url)))
        .with_state(app)
}

fn in_the_shape_of(route: &Uri, error: ApiError) -> Response {
    match route.path() {
        path if path.starts_with(compat::posthog::PREFIX) => compat::posthog::Error::from(error).into_response(),
        path if path.starts_with(compat::tessl::PREFIX) => compat::tessl::Error::from(error).into_response(),
        _ => error.into_response(),
    }
}
