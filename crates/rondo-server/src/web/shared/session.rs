//! The cookie that holds a session, and the reading of cookies.

use axum::http::{HeaderMap, header};
use cookie::{Cookie, SameSite, time::Duration};
use rondo_app::identity::keys::Token;

use crate::extract::Origin;

/// Gives the `Set-Cookie` value for a session. A life of 0 seconds removes the cookie.
pub(crate) fn set_cookie(origin: &Origin, value: String, seconds: i64) -> String {
    let cookie = Cookie::build((cookie_name(origin), value)).path("/").max_age(Duration::seconds(seconds));
    cookie.http_only(true).same_site(SameSite::Lax).secure(is_secure(origin)).to_string()
}

/// Gives the session token in the request's cookie, or an empty token if there is no such cookie.
pub(crate) fn session_token(headers: &HeaderMap, origin: &Origin) -> Token {
    Token(cookie_value(headers, cookie_name(origin)).unwrap_or_default())
}

pub(crate) fn cookie_value(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let found = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
    found.map(|cookie| cookie.value().to_owned())
}

/// Gives the cookie's name. The `__Host-` prefix, which needs HTTPS, keeps other hosts of the domain from setting the
/// cookie.
fn cookie_name(origin: &Origin) -> &'static str {
    if is_secure(origin) { "__Host-rondo_session" } else { "rondo_session" }
}

fn is_secure(Origin(origin): &Origin) -> bool {
    origin.starts_with("https:")
}
