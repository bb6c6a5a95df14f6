//! The one shape of an error. What the client is told is kept apart from what is logged.

use axum::{
    Json,
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use rondo_app::Error;
use rondo_core::{identity::access::Denied, problem::Problem};
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) const POOL_IS_FULL: &str = "pool_is_full";

pub(crate) type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ApiError {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    pub(crate) code: &'static str,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) problems: Vec<Problem>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), field: None, problems: Vec::new() }
    }
}

impl<E: Into<anyhow::Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        let denied = match Error::from(error.into()) {
            Error::Denied(denied) => denied,
            error @ Error::Unavailable(_) => {
                tracing::error!("a request failed: {error:#}");
                let message = "the server's storage is full or out of reach; try again";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message);
            }
            Error::Internal(error) => {
                tracing::error!("a request failed: {error:#}");
                return Self::new(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "internal_error",
                    "the server's log has the cause",
                );
            }
        };
        let message = denied.to_string();
        match denied {
            Denied::NotFound(_) => Self::new(StatusCode::NOT_FOUND, "not_found", message),
            Denied::Forbidden(_) => Self::new(StatusCode::FORBIDDEN, "forbidden", message),
            Denied::Conflict(_) => Self::new(StatusCode::CONFLICT, "conflict", message),
            Denied::TooLarge(_) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message),
            Denied::TooOften(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message),
            Denied::PoolIsFull(_) => Self::new(StatusCode::CONFLICT, POOL_IS_FULL, message),
            Denied::Invalid(problems) => {
                let field = problems.first().and_then(|problem| problem.key.clone());
                Self { field, problems, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", message) }
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        respond(self.status, self)
    }
}

/// A caller's rate is counted by the second, so there is soon room again.
pub(crate) fn respond(status: StatusCode, body: impl Serialize) -> Response {
    let retry_after = (status == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
    (status, retry_after, Json(body)).into_response()
}
