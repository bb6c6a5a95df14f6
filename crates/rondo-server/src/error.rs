//! Turns errors into answers. The cause of a failure is logged, and is not told to the client.

use aide::OperationOutput;
use axum::{
    Json,
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use rondo_api::ErrorBody;
use rondo_app::Error;
use rondo_core::{identity::access::Denied, problem::Problem};
use serde::Serialize;

pub(crate) const POOL_IS_FULL: &str = "pool_is_full";

pub(crate) type ApiResult<T> = Result<T, ApiError>;

/// A refusal or a failure. An adapter wraps it to send it in the shape of its own API.
#[derive(Debug)]
pub(crate) struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) code: &'static str,
    pub(crate) message: String,
    pub(crate) problems: Vec<Problem>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), problems: Vec::new() }
    }

    fn classify(error: anyhow::Error) -> Self {
        let denied = match Error::from(error) {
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
                Self { problems, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", message) }
            }
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self::classify(error.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { status, code, message, problems } = self;
        let field = problems.first().and_then(|problem| problem.key.clone());
        respond(status, ErrorBody { code: code.to_owned(), message, field, problems })
    }
}

/// Describes nothing, because the document gives every operation a `default` response for its errors.
impl OperationOutput for ApiError {
    type Inner = Self;
}

/// Sends an error's body. A caller who asks too often is told to wait one second, because rates are counted by the
/// second.
pub(crate) fn respond(status: StatusCode, body: impl Serialize) -> Response {
    let retry_after = (status == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
    (status, retry_after, Json(body)).into_response()
}
