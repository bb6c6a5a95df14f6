//! Gives an error the shape that Tessl's clients expect.

use aide::OperationOutput;
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::error::{ApiError, respond};

pub(super) type Result<T> = std::result::Result<T, Error>;

pub(crate) struct Error(ApiError);

impl<E: Into<ApiError>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let ApiError { status, message, .. } = self.0;
        let status = if status == StatusCode::UNPROCESSABLE_ENTITY { StatusCode::BAD_REQUEST } else { status };
        let error = json!({"title": status.canonical_reason(), "status": status.as_u16(), "message": message});
        respond(status, json!({"error": error}))
    }
}

impl OperationOutput for Error {
    type Inner = Self;
}
