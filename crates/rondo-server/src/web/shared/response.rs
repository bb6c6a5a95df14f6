//! What a page's handler answers with: a confirmation for the next page, or an error.

use axum::{
    Extension,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use rondo_core::text::{in_url, one_line};

use super::{components::sentence, document::bare_page, session::cookie_value, words};
use crate::error::ApiError;

const FLASH_COOKIE: &str = "rondo_flash";

pub(crate) type PageResult = Result<Response, PageError>;

/// The reason why a handler gives no page.
pub(crate) enum PageError {
    /// The visitor is not signed in. The string is the path and query that they asked for.
    SignInRequired(String),
    Error(ApiError),
}

/// Marks the answer to a form that has taken effect.
#[derive(Clone, Copy)]
pub(crate) struct Done;

/// What became of a form. A cookie carries it to the page that follows, which shows it once.
pub(crate) struct Flash {
    pub(crate) message: String,
    pub(crate) is_bad: bool,
}

impl Flash {
    pub(crate) fn read(headers: &HeaderMap) -> Option<Self> {
        let cookie = cookie_value(headers, FLASH_COOKIE)?;
        let (tone, message) = url::form_urlencoded::parse(cookie.as_bytes()).next()?;
        (!message.is_empty()).then(|| Self { message: message.into(), is_bad: tone == "bad" })
    }

    /// Gives the `Set-Cookie` value that removes the cookie.
    pub(crate) fn removal() -> String {
        format!("{FLASH_COOKIE}=; Path=/; Max-Age=0")
    }

    pub(crate) fn and_go_to(self, path: &str) -> PageResult {
        let value = format!("{}={}", if self.is_bad { "bad" } else { "good" }, in_url(&one_line(&self.message, 500)));
        let cookie = format!("{FLASH_COOKIE}={value}; Path=/; Max-Age=30; HttpOnly; SameSite=Lax");
        Ok((Extension(Done), [(header::SET_COOKIE, cookie)], Redirect::to(path)).into_response())
    }
}

/// Gives a path that came with a request, if going there cannot lead to another site.
pub(crate) fn on_this_site(path: &str) -> Option<&str> {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    (is_plain && path.starts_with('/') && !path.starts_with("//")).then_some(path)
}

impl<E: Into<ApiError>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// The script moves the error page's `#refusal` into the form that was sent, so nothing that was typed is lost.
impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let error = match self {
            Self::SignInRequired(path) if path == "/" => return Redirect::to("/sign-in").into_response(),
            Self::SignInRequired(path) => {
                return Redirect::to(&format!("/sign-in?next={}", in_url(&path))).into_response();
            }
            Self::Error(error) => error,
        };
        let title = match error.status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::FORBIDDEN => "Not allowed",
            _ => "That was not done",
        };
        let body = html! {
            h1 { (title) }
            div #refusal {
                @for problem in &error.problems {
                    @let field = problem.key.as_deref().and_then(|key| key.split(['.', '[']).next());
                    p.error role="alert" data-field=[field] { (sentence(&words::problem(problem))) }
                }
                @if error.problems.is_empty() { p.error role="alert" { (sentence(&words::for_the_web(&error.message))) } }
            }
            p { a.button href="/" { "Go to the first page" } }
        };
        (error.status, bare_page(title, body)).into_response()
    }
}

pub(crate) fn unauthorized(message: &str) -> PageError {
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message).into()
}
