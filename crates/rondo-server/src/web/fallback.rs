//! What a browser gets for an address that has no route.

use axum::{
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use rondo_core::identity::access::Denied;

use super::security::with_security_headers;
use crate::web::shared::response::PageError;

/// Whether the request asks for HTML first, as a browser does.
pub(crate) fn is_a_browser(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"))
}

/// Gives the page for an address that has no route.
pub(crate) fn not_found() -> Response {
    with_security_headers(PageError::from(Denied::NotFound("page")).into_response())
}
