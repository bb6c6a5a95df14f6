//! Gives an error the one of PostHog's three shapes that its clients expect for it.

use aide::OperationOutput;
use axum::{
    Json,
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, RETRY_AFTER},
    },
    response::{IntoResponse, Response},
};
use rondo_compat::posthog::{FieldError, MOST_LOOPS, field_of};
use serde_json::json;

use crate::error::{ApiError, POOL_IS_FULL};

pub(super) type Result<T> = std::result::Result<T, Error>;

pub(crate) enum Error {
    Field(FieldError),
    /// The request has no `Authorization` header, and no valid key in another.
    NoKey(ApiError),
    /// The caller must wait for this many seconds.
    Throttled(u64),
    Other(ApiError),
}

impl Error {
    /// Wraps a failure to authenticate. PostHog has one code for a missing key, and another for a wrong one.
    pub(super) fn from_authentication(error: ApiError, headers: &HeaderMap) -> Self {
        let is_missing = error.status == StatusCode::UNAUTHORIZED && !headers.contains_key(AUTHORIZATION);
        if is_missing { Self::NoKey(error) } else { Self::Other(error) }
    }
}

impl<E: Into<ApiError>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let standard = |status: StatusCode, kind: &str, code: &str, detail: &str, attr: Option<&str>| {
            (status, Json(json!({"type": kind, "code": code, "detail": detail, "attr": attr}))).into_response()
        };
        let invalid =
            |code: &str, detail: &str, attr| standard(StatusCode::BAD_REQUEST, "validation_error", code, detail, attr);
        let ApiError { status, code, message, problems, .. } = match self {
            Self::Field(FieldError { code, attr, detail }) => {
                return invalid(code, &detail, Some(attr.as_str()).filter(|attr| !attr.is_empty()));
            }
            Self::NoKey(error) => {
                return standard(error.status, "authentication_error", "not_authenticated", &error.message, None);
            }
            Self::Throttled(seconds) => {
                let detail = format!("Too many requests. Try again in {seconds} s.");
                let refusal = standard(StatusCode::TOO_MANY_REQUESTS, "throttled_error", "throttled", &detail, None);
                return ([(RETRY_AFTER, seconds)], refusal).into_response();
            }
            Self::Other(error) => error,
        };
        let (kind, code) = match (status.as_u16(), problems.first()) {
            _ if code == POOL_IS_FULL => {
                let detail = format!("The project has {MOST_LOOPS} loops that were made through this API. Delete one.");
                let cap = json!({
                    "error": "loop_safety_limit",
                    "code": "max_loops_per_team",
                    "limit": MOST_LOOPS,
                    "detail": detail,
                });
                return (StatusCode::TOO_MANY_REQUESTS, Json(cap)).into_response();
            }
            (_, Some(problem)) => {
                let field = problem.key.as_deref().and_then(field_of);
                return invalid("invalid_input", &format!("{}; {}", problem.message, problem.remedy), field);
            }
            // PostHog's clients know no 409, so a conflict, such as an edit of a repository's loop, is a 403.
            (409, _) => {
                return standard(StatusCode::FORBIDDEN, "authentication_error", "permission_denied", &message, None);
            }
            (411 | 413, _) => return (status, Json(json!({"detail": message}))).into_response(),
            (429, _) => return Self::Throttled(1).into_response(),
            (400, _) => ("invalid_request", "parse_error"),
            (401, _) => ("authentication_error", "authentication_failed"),
            (403, _) => ("authentication_error", "permission_denied"),
            (404, _) => ("invalid_request", "not_found"),
            (405, _) => ("invalid_request", "method_not_allowed"),
            (415, _) => ("invalid_request", "unsupported_media_type"),
            _ => ("server_error", "error"),
        };
        standard(status, kind, code, &message, None)
    }
}

impl OperationOutput for Error {
    type Inner = Self;
}
