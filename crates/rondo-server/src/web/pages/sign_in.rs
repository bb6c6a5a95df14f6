//! The pages for signing in and out.

use std::time::Duration;

use axum::{
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, header, request::Parts},
    response::{IntoResponse, Redirect},
};
use maud::html;
use rondo_app::{
    App,
    identity::{
        keys::{self, Token},
        sessions::{self, SESSION_LIFE},
    },
};
use rondo_core::identity::access::{Caller, Denied};
use tokio::time::timeout;

use crate::{
    extract::{Origin, check_rate},
    web::shared::{
        document::bare_page,
        form_data::FormData,
        forms::input,
        response::{PageResult, on_this_site, unauthorized},
        session::{session_token, set_cookie},
    },
};

const LARGEST_FORM: usize = 16 * 1024;
const FORM_TIMEOUT: Duration = Duration::from_secs(20);

/// Gives the address at which a browser signs in with this one-time link.
pub fn sign_in_url(origin: &str, link: &Token) -> String {
    format!("{origin}/sign-in?link={}", link.0)
}

/// Shows the sign-in form. A sign-in link is spent by the POST of this form, so that a chat program which only previews
/// the link does not use it up.
pub(crate) async fn form(State(app): State<App>, origin: Origin, request: Parts) -> PageResult {
    let query = FormData::parse(request.uri.query().unwrap_or_default().as_bytes());
    let signed_in = sessions::authenticate(&app, &session_token(&request.headers, &origin)).await?;
    let form = html! {
        h1 { "Sign in" }
        @if query.get("link").is_empty() {
            form method="post" action="/sign-in" data-failure="Not signed in" {
                input type="hidden" name="next" value=(query.get("next"));
                (input("key", "API key").secret().required(true))
                button.primary { "Sign in" }
            }
            p.quiet { "Or run " code { "rondo open" } " on the server, and follow its link." }
        } @else {
            @if let Some(Caller { name, org, .. }) = &signed_in {
                p.alert {
                    "You are signed in as " bdi { (name) }
                    " of " (org) ". Go on only if this link is your own: it makes you whoever made it."
                }
            }
            form method="post" action="/sign-in" data-failure="Not signed in" data-submit-at-once[signed_in.is_none()] {
                input type="hidden" name="link" value=(query.get("link"));
                button.primary { "Continue" }
            }
            p.quiet { "Or " a href="/sign-in" { "sign in with a key" } "." }
        }
    };
    Ok(bare_page("Sign in", form).into_response())
}

/// Starts a session from an API key or a sign-in link, and redirects to `next` if that is a path on this site.
pub(crate) async fn submit(State(app): State<App>, origin: Origin, request: Parts, body: Body) -> PageResult {
    // Anyone may send this form, so it can hold little of the server's memory, and only briefly.
    let received = timeout(FORM_TIMEOUT, to_bytes(body, LARGEST_FORM)).await.ok().and_then(Result::ok);
    let form = FormData::parse(&received.ok_or(Denied::TooLarge("the form is too large, or came too slowly".into()))?);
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
    let next = on_this_site(form.get("next")).unwrap_or("/");
    Ok(([(header::SET_COOKIE, set_cookie(&origin, session.0, SESSION_LIFE.as_secs()))], Redirect::to(next))
        .into_response())
}

pub(crate) async fn sign_out(State(app): State<App>, origin: Origin, headers: HeaderMap) -> PageResult {
    sessions::end(&app, &session_token(&headers, &origin)).await?;
    Ok(([(header::SET_COOKIE, set_cookie(&origin, String::new(), 0))], Redirect::to("/sign-in")).into_response())
}
