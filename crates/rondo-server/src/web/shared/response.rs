//! What a page's handler answers with, and how its errors are shown.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use rondo_core::text::in_url;

use super::{components::sentence, document::bare_page};
use crate::error::ApiError;

pub(crate) type PageResult = Result<Response, PageError>;

/// The reason why a handler gives no page.
pub(crate) enum PageError {
    /// The visitor is not signed in. The string is the path and query that they asked for.
    SignInRequired(String),
    Error(ApiError),
}

pub(crate) fn redirect(path: &str) -> PageResult {
    Ok(Redirect::to(path).into_response())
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
        let title = if error.status == StatusCode::NOT_FOUND { "Not found" } else { "That was not done" };
        let body = html! {
            h1 { (title) }
            div #refusal {
                @for problem in &error.problems { p.error role="alert" data-key=[&problem.key] { (sentence(&problem.to_string())) } }
                @if error.problems.is_empty() { p.error role="alert" { (sentence(&error.message)) } }
            }
            p { a href="/" { "Go to your loops" } }
        };
        (error.status, bare_page(title, body)).into_response()
    }
}

pub(crate) fn unauthorized(message: &str) -> PageError {
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message).into()
}
