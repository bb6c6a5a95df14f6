//! agent.ceo's shape of an error.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use rondo_core::problem::Problem;
use serde_json::json;
use uuid::Uuid;

use crate::error::{ApiError, respond};

/// Which of their fields each of our keys comes from. The first that fits counts.
const FIELDS: [(&str, &str); 8] = [
    ("triggers", "spec.schedule.every_seconds"),
    ("limits.total.time", "spec.budget.max_wall_minutes"),
    ("limits", "spec.budget.max_turns"),
    ("instructions", "spec.pattern_params.goal"),
    ("reviewer", "spec.observer.binding"),
    ("role", "spec.participants[0].binding"),
    ("agent", "spec.participants[0].binding"),
    ("label", "spec.label"),
];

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
            let problems: Vec<Problem> = problems.into_iter().map(in_their_words).collect();
            let entry = |problem: &Problem| {
                let kind = if problem.message.starts_with("missing field") { "missing_field" } else { "invalid_value" };
                json!({"field": problem.key, "message": format!("{}; {}", problem.message, problem.remedy), "type": kind})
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

fn in_their_words(problem: Problem) -> Problem {
    match FIELDS.iter().find(|(ours, _)| problem.key.as_deref().is_some_and(|key| key.starts_with(ours))) {
        Some((_, theirs)) => problem.at_key(*theirs),
        None => problem,
    }
}
