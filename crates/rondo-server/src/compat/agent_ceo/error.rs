//! Gives an error the shape that agent.ceo's clients expect.

use aide::OperationOutput;
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use rondo_compat::agent_ceo::at_spec_field;
use rondo_core::problem::Problem;
use serde_json::json;
use uuid::Uuid;

use crate::error::{ApiError, respond};

pub(super) type Result<T> = std::result::Result<T, Error>;

pub(super) struct Error(ApiError);

impl<E: Into<ApiError>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let ApiError { status, message, problems, .. } = self.0;
        let code = match status.as_u16() {
            401 => Some("auth_required"),
            403 => Some("insufficient_scope"),
            404 => Some("resource_not_found"),
            422 => Some("validation_error"),
            429 => Some("rate_limited"),
            500 => Some("internal_error"),
            _ => None,
        };
        let mut body =
            json!({"detail": message, "request_id": format!("req_{}", Uuid::new_v4().simple()), "error_code": code});
        if !problems.is_empty() {
            let problems: Vec<Problem> = problems.into_iter().map(at_spec_field).collect();
            let entry = |problem: &Problem| {
                let kind = if problem.message.starts_with("missing field") { "missing_field" } else { "invalid_value" };
                json!({
                    "field": problem.key,
                    "message": format!("{}; {}", problem.message, problem.remedy),
                    "type": kind,
                })
            };
            body["detail"] = problems[0].to_string().into();
            body["errors"] = problems.iter().map(entry).collect();
        }
        if status == StatusCode::TOO_MANY_REQUESTS {
            body["retry_after_seconds"] = 1.into();
        }
        respond(status, body)
    }
}

impl OperationOutput for Error {
    type Inner = Self;
}
