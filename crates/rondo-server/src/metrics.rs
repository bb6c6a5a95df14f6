//! Measures each request, and serves the server's metrics in Prometheus's text format.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request, State},
    http::Method,
    middleware::Next,
    response::{IntoResponse, Response},
};
use rondo_app::{App, operator::metrics};
use rondo_core::identity::access::KeyScope::Admin;
use tracing::{Instrument, field};

use crate::{error::ApiResult, extract::Auth, routes::Routes};

/// The methods that are named in labels. A client can make up others, and each would add a time series.
const KNOWN_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

pub(crate) fn add_to(routes: &mut Routes) {
    routes
        .operation("GET /metrics", "get_metrics", Admin, "Figures for Prometheus", show)
        .gives_other(200, "text/plain");
}

async fn show(State(app): State<App>, Auth(caller): Auth) -> ApiResult<Response> {
    Ok(metrics::render(&app, &caller).await?.into_response())
}

/// Runs a request in a span of its own, and records the time until its answer begins.
///
/// The request is named by its route's pattern. Its path and query are never recorded: they may hold tokens, and there
/// is no bound on their number.
pub(crate) async fn measure(State(app): State<App>, request: Request, next: Next) -> Response {
    let method = method_label(request.method());
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("unmatched", MatchedPath::as_str);
    let span = tracing::info_span!("request", method, route, status = field::Empty);

    let started = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let seconds = started.elapsed().as_secs_f64();

    let status = response.status();
    span.record("status", status.as_u16());
    app.metrics.request_seconds.with_label_values(&[method, route, status.as_str()]).observe(seconds);
    response
}

fn method_label(method: &Method) -> &'static str {
    KNOWN_METHODS.into_iter().find(|known| *known == method.as_str()).unwrap_or("other")
}
