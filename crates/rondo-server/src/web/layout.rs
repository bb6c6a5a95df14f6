//! The frame around every page, and the page that a refusal gets.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use maud::{DOCTYPE, Markup, html};
use rondo_app::notices::inbox;
use rondo_core::{
    identity::access::KeyScope::{self, Admin, Read},
    text::in_url,
};

use super::{parts::sentence, session::Visitor};
use crate::error::ApiError;

const MOST_UNREAD_SHOWN: u16 = 99;
/// Each is a path and its label.
type Links = &'static [(&'static str, &'static str)];
const MENU: [(&str, KeyScope, Links); 3] = [
    ("Work", Read, &[("/", "Loops"), ("/inbox", "Inbox"), ("/findings", "Findings"), ("/contexts", "Contexts")]),
    (
        "Equipment",
        Read,
        &[
            ("/agents", "Agents"),
            ("/roles", "Roles"),
            ("/environments", "Environments"),
            ("/secrets", "Secrets"),
            ("/connections", "Connections"),
            ("/connectors", "Connectors"),
            ("/sources", "Sources"),
        ],
    ),
    ("Access", Admin, &[("/users", "Users"), ("/keys", "Keys")]),
];

pub(super) type Shown = Result<Response, Refusal>;

pub(super) enum Refusal {
    /// With where they were going.
    SignInFirst(String),
    Error(ApiError),
}

impl Visitor {
    /// The script replaces each `data-live` element by its id whenever it has a newer page, and fetches one every few
    /// seconds while there is a `data-poll`.
    pub(super) async fn page(&self, title: &str, body: Markup) -> Shown {
        let unread = inbox::count_unread(&self.app, &self.caller, MOST_UNREAD_SHOWN + 1).await?;
        let section = match self.path.split('/').nth(1) {
            Some("loops" | "runs") | None => "/".to_owned(),
            Some(first) => format!("/{first}"),
        };
        let menu = html! {
            nav aria-label="Main" {
                @for (heading, _, links) in MENU.iter().filter(|(_, scope, _)| self.can(*scope)) {
                    p.group { (heading) }
                    @for (path, label) in *links {
                        a href=(path) aria-current=[(*path == section).then_some("page")] {
                            (label)
                            @if *path == "/inbox" {
                                span #unread data-live { @if unread > 0 {
                                    span.count { (unread.min(MOST_UNREAD_SHOWN.into())) @if unread > MOST_UNREAD_SHOWN.into() { "+" } }
                                } }
                            }
                        }
                    }
                }
                form.account method="post" action="/sign-out" {
                    span { bdi { (self.caller.name) } small { (self.caller.org) ", project " (self.caller.project.0) } }
                    button.small { "Sign out" }
                }
            }
        };
        let frame = html! {
            a.skip href="#main" { "Skip to the page" }
            header.side {
                (brand())
                label.menu-switch { input type="checkbox"; "Menu" }
                (menu)
            }
            main #main {
                p #offline .alert role="status" hidden { "The server does not answer, so this page may be out of date." }
                (body)
            }
        };
        Ok(document(title, "app", frame).into_response())
    }
}

/// With no menu.
pub(super) fn bare_page(title: &str, body: Markup) -> Markup {
    document(title, "bare", html! { main #main { (brand()) .card { (body) } } })
}

pub(super) fn go_to(path: &str) -> Shown {
    Ok(Redirect::to(path).into_response())
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src="/assets/icon.svg" alt="" width="24" height="24"; "Rondo" } }
}

fn document(title: &str, kind: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Rondo" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/app.css";
                script type="module" src="/assets/app.js" {}
            }
            body class=(kind) { (body) }
        }
    }
}

impl<E: Into<ApiError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// The script moves the `#refusal` into the form that was sent, so nothing that was typed is lost.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let error = match self {
            Self::SignInFirst(path) if path == "/" => return Redirect::to("/sign-in").into_response(),
            Self::SignInFirst(path) => {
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
