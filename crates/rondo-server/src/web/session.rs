//! Who is at the browser: signing in and out, and the cookie in between.

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect},
};
use cookie::{Cookie, SameSite, time::Duration};
use jiff::Timestamp;
use maud::html;
use rondo_app::{
    App,
    catalog::WriteContext,
    identity::{
        keys::{self, Token},
        sessions::{self, SESSION_LIFE},
    },
};
use rondo_core::identity::access::{Caller, KeyScope};

use super::{
    forms::{Fields, input},
    layout::{Refusal, Shown, bare_page},
};
use crate::{
    error::ApiError,
    extract::{Origin, check_rate},
};

/// Someone who has signed in, with the rights of their key.
pub(super) struct Visitor {
    pub(super) app: App,
    pub(super) caller: Caller,
    pub(super) now: Timestamp,
    pub(super) path: String,
    pub(super) query: Fields,
    /// Whether the script asks, which only takes what is `data-live`.
    pub(super) is_polling: bool,
}

pub fn sign_in_url(origin: &str, link: &Token) -> String {
    format!("{origin}/sign-in?link={}", link.0)
}

impl Visitor {
    pub(super) fn writing(&self) -> WriteContext {
        WriteContext { caller: self.caller.clone(), request_id: None }
    }

    /// For choosing what to offer. Whatever is then asked for is checked where it is done.
    pub(super) fn can(&self, scope: KeyScope) -> bool {
        self.caller.needs(scope).is_ok()
    }
}

impl FromRequestParts<App> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Refusal> {
        let origin = Origin::from_request_parts(parts, app).await?;
        let now = app.now();
        let Some(caller) = sessions::authenticate(&app, &presented(&parts.headers, &origin)).await? else {
            return Err(match parts.method.is_safe() {
                true => Refusal::SignInFirst(parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default()),
                false => unauthorized("you have been signed out; sign in again in another tab, then try once more"),
            });
        };
        check_rate(parts, &caller)?;
        let path = parts.uri.path().to_owned();
        let query = Fields::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self { app: app.clone(), caller, now, path, query, is_polling: parts.headers.contains_key("x-polling") })
    }
}

/// A link is used by a POST, so that a chat program which only previews it does not use it up.
pub(super) async fn form(State(app): State<App>, origin: Origin, request: Parts) -> Shown {
    let query = Fields::parse(request.uri.query().unwrap_or_default().as_bytes());
    let before = sessions::authenticate(&app, &presented(&request.headers, &origin)).await?;
    let form = html! {
        h1 { "Sign in" }
        @if query.get("link").is_empty() {
            form method="post" action="/sign-in" {
                input type="hidden" name="next" value=(query.get("next"));
                (input("key", "API key").secret().required())
                button.primary { "Sign in" }
            }
            p.quiet { "Or run " code { "rondo open" } " on the server, and follow its link." }
        } @else {
            @if let Some(Caller { name, org, .. }) = &before {
                p.alert { "You are signed in as " bdi { (name) } " of " (org) ". Go on only if this link is your own: it makes you whoever made it." }
            }
            form method="post" action="/sign-in" data-submit-at-once[before.is_none()] {
                input type="hidden" name="link" value=(query.get("link"));
                button.primary { "Continue" }
            }
            p.quiet { "Or " a href="/sign-in" { "sign in with a key" } "." }
        }
    };
    Ok(bare_page("Sign in", form).into_response())
}

pub(super) async fn sign_in(State(app): State<App>, origin: Origin, request: Parts, form: Fields) -> Shown {
    let caller = match form.get("link") {
        "" => {
            keys::authenticate(&app, &Token(form.get("key").into())).await?.ok_or("that is not a key which works here")
        }
        link => sessions::use_link(&app, &Token(link.into()))
            .await?
            .ok_or("the link is used or too old; `rondo open` prints a new one"),
    };
    let caller = caller.map_err(unauthorized)?;
    check_rate(&request, &caller)?;
    let session = sessions::begin(&app, &caller).await?;
    let is_on_this_site = |path: &&str| {
        path.starts_with('/')
            && !path.starts_with("//")
            && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    let next = Some(form.get("next")).filter(is_on_this_site).unwrap_or("/");
    Ok(([(header::SET_COOKIE, cookie(&origin, session.0, SESSION_LIFE.as_secs()))], Redirect::to(next)).into_response())
}

pub(super) async fn sign_out(State(app): State<App>, origin: Origin, headers: HeaderMap) -> Shown {
    sessions::end(&app, &presented(&headers, &origin)).await?;
    Ok(([(header::SET_COOKIE, cookie(&origin, String::new(), 0))], Redirect::to("/sign-in")).into_response())
}

/// No page can set either header. Browsers send the first only to HTTPS and to localhost, and the second everywhere.
pub(super) fn is_from_this_site(request: &Request) -> bool {
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    match header("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => {
            let origin = header("origin").and_then(|origin| origin.split_once("://"));
            origin.is_some_and(|(_, host)| Some(host) == header("x-forwarded-host").or(header("host")))
        }
    }
}

fn unauthorized(message: &str) -> Refusal {
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message).into()
}

fn is_secure(Origin(origin): &Origin) -> bool {
    origin.starts_with("https:")
}

/// With the prefix, a browser lets no other host of the domain set it.
fn cookie_name(origin: &Origin) -> &'static str {
    if is_secure(origin) { "__Host-rondo_session" } else { "rondo_session" }
}

fn cookie(origin: &Origin, value: String, seconds: i64) -> String {
    let cookie = Cookie::build((cookie_name(origin), value)).path("/").max_age(Duration::seconds(seconds));
    cookie.http_only(true).same_site(SameSite::Lax).secure(is_secure(origin)).to_string()
}

fn presented(headers: &HeaderMap, origin: &Origin) -> Token {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let found = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == cookie_name(origin));
    Token(found.map(|cookie| cookie.value().to_owned()).unwrap_or_default())
}
