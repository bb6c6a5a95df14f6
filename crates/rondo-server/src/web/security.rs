//! The defences that every page gets: security headers, and a check against cross-site request forgery.

use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use rondo_app::App;
use rondo_core::identity::access::Denied;

use super::once::once;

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
pub(super) async fn guard(State(app): State<App>, request: Request, next: Next) -> Response {
    if !request.method().is_safe() && !is_from_this_site(&request) {
        let refusal = Denied::Forbidden("the request did not come from a page of this site".into());
        return with_security_headers(PageError::from(refusal).into_response());
    }
    let is_scripts_form = !request.method().is_safe() && request.headers().contains_key("x-script");
    let mut response = once(app, request, next).await.into_response();
    // The script decides for itself whether to go to the next page, or to bring this one up to date.
    if is_scripts_form && response.status().is_redirection() {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    with_security_headers(response)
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
