//! Rondo over HTTP: its own API, adapters for other products', an MCP server and the web app.
//!
//! A handler only translates. It holds no rule and touches no table, so a loop made through one API is the same loop
//! in every other. The crate is internal and offers no Rust API.

mod anonymous_rate;
mod api;
mod compat;
mod connections;
mod download;
mod error;
mod extract;
mod hooks;
mod mcp;
mod metrics;
mod routes;
mod status;
mod web;

use std::{num::NonZeroU32, sync::Arc};

use axum::{
    Extension, Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
    routing::{any, get},
};
use governor::Quota;
use rondo_app::{
    App,
    operator::health::{self, Status},
};
use url::Url;

use crate::{
    anonymous_rate::AddressLimiter,
    error::ApiError,
    extract::{Limiter, PublicUrl},
    routes::{Endpoint, Routes},
};
pub use crate::{connections::serve, web::sign_in_url};

/// Builds the whole server. `rate` is how many requests a second each caller may make, unless it is an admin.
pub fn router(app: App, rate: NonZeroU32, public_url: Option<Url>) -> Router {
    let mut routes = Routes::new();
    api::add_to(&mut routes);
    hooks::add_to(&mut routes);
    routes.add_unlisted("/mcp", any(Endpoint::new(mcp::answer)));
    web::add_to(&mut routes, &app);
    compat::agent_ceo::add_to(&mut routes);
    compat::posthog::add_to(&mut routes);
    compat::runloop::add_to(&mut routes);
    compat::tessl::add_to(&mut routes);
    metrics::add_to(&mut routes);
    routes.add_unlisted("/healthz", get(Endpoint::new(health)));
    routes
        .into_router()
        .fallback(Endpoint::new(no_such_route))
        .method_not_allowed_fallback(Endpoint::new(wrong_method))
        .layer(DefaultBodyLimit::max(extract::LARGEST_BODY))
        .layer(Extension(Arc::new(Limiter::keyed(Quota::per_second(rate)))))
        .layer(Extension(PublicUrl(public_url)))
        .layer(from_fn_with_state(AddressLimiter::new(rate), anonymous_rate::limit))
        .layer(from_fn_with_state(app.clone(), metrics::measure))
        .with_state(app)
}

async fn health(State(app): State<App>) -> Response {
    let health = health::check(&app).await;
    let status = match health.status {
        Status::Ok | Status::Degraded => StatusCode::OK,
        Status::Draining | Status::Failing => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, Json(health)).into_response()
}

async fn no_such_route(uri: Uri, headers: HeaderMap) -> Response {
    if web::is_a_browser(&headers) {
        return web::not_found();
    }
    refuse(&uri, ApiError::new(StatusCode::NOT_FOUND, "not_found", "there is no such route"))
}

async fn wrong_method(uri: Uri) -> Response {
    let message = "the route does not take this method";
    refuse(&uri, ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message))
}

/// Sends an error in the shape of the API that the path belongs to.
fn refuse(uri: &Uri, error: ApiError) -> Response {
    match uri.path() {
        path if path.starts_with(compat::posthog::PREFIX) => compat::posthog::Error::from(error).into_response(),
        path if path.starts_with(compat::tessl::PREFIX) => compat::tessl::Error::from(error).into_response(),
        _ => error.into_response(),
    }
}
