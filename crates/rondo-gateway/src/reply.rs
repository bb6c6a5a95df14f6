//! Builds the gateway's own HTTP replies.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::json;

pub(crate) type Body = UnsyncBoxBody<Bytes, anyhow::Error>;
pub(crate) type Reply = Response<Body>;

/// The headers that describe one connection, and must not be passed to the next.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];

/// An error that the gateway itself answers to the sandbox.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn revoked() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "the run has been stopped")
    }

    /// Makes an error reply in a shape that both providers' clients can read.
    pub(crate) fn into_reply(self) -> Reply {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let error = json!({"type": "error", "error": {"type": kind, "code": kind, "message": format!("Rondo: {}", self.message)}});
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        reply(self.status, headers, full_body(error.to_string()))
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::new(StatusCode::BAD_GATEWAY, format!("{error:#}")))
    }
}

pub(crate) fn reply(status: StatusCode, headers: HeaderMap, body: Body) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    *reply.headers_mut() = headers;
    reply
}

pub(crate) fn full_body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// Copies the headers that may be passed on, leaving out those in `dropped`.
pub(crate) fn forwardable(headers: &HeaderMap, dropped: &[&str]) -> HeaderMap {
    let is_kept = |name: &str| !HOP_BY_HOP.contains(&name) && !dropped.contains(&name);
    headers
        .iter()
        .filter(|(name, _)| is_kept(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
