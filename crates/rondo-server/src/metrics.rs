//! The server's figures, in Prometheus's text format.

use axum::extract::State;
use rondo_app::{App, operator::metrics};

use crate::{error::ApiResult, extract::Auth};

pub(crate) async fn metrics(State(app): State<App>, Auth(caller): Auth) -> ApiResult<String> {
    Ok(metrics::render(&app, &caller).await?)
}
