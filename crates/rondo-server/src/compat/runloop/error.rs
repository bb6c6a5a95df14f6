//! Adapts errors to Runloop's SDKs. The routes are under `/v1`, so the body of an error keeps Rondo's own shape.

use axum::{
    http::{HeaderValue, StatusCode},
    response::Response,
};

use crate::error::ApiError;

/// Answers 400 for an invalid field, as the SDKs expect. It also marks the lasting refusals, which they would otherwise
/// retry for half a minute.
pub(super) fn adapt_to_sdks(mut response: Response) -> Response {
    match response.status() {
        StatusCode::UNPROCESSABLE_ENTITY => *response.status_mut() = StatusCode::BAD_REQUEST,
        StatusCode::CONFLICT | StatusCode::NOT_IMPLEMENTED => {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        _ => {}
    }
    response
}

/// Answers every request for a devbox, and says what to do instead.
pub(super) async fn no_devboxes() -> ApiError {
    let message = "Rondo has no devboxes; to run a registered agent, name it as a loop's `agent` in POST /v1/loops";
    ApiError::new(StatusCode::NOT_IMPLEMENTED, "not_supported", message)
}
