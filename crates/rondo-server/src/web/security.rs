//! The defences that every page gets: security headers, and a check against cross-site request forgery.

use axum::{
    extract::Request,
    http::{HeaderName, HeaderValue, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use rondo_core::identity::access::Denied;

use crate::web::shared::response::PageError;

/// The content security policy. A page may load only what this server sends, and no site may frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const SECURITY_HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Refuses a request that could change something unless it came from this site, and adds the security headers.
pub(super) async fn guard(request: Request, next: Next) -> Response {
    with_security_headers(match request.method().is_safe() || is_from_this_site(&request) {
        true => next.run(request).await,
        false => PageError::from(Denied::Forbidden("the request did not come from a page of this site".into()))
            .into_response(),
    })
}

/// Adds the security headers that a response lacks. A download therefore keeps its own, stricter policy.
pub(super) fn with_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Whether a page of this site made the request, going by `Sec-Fetch-Site` or else by `Origin`. No page can set either
/// header. Browsers send the first only to HTTPS and to localhost, and the second everywhere.
fn is_from_this_site(request: &Request) -> bool {
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    match header("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => {
            let origin = header("origin").and_then(|origin| origin.split_once("://"));
            origin.is_some_and(|(_, host)| Some(host) == header("x-forwarded-host").or(header("host")))
        }
    }
}
