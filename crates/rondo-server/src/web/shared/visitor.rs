//! The signed-in person for whom a page is rendered.

use axum::{extract::FromRequestParts, http::request::Parts};
use jiff::Timestamp;
use maud::{Markup, html};
use rondo_app::{App, catalog::WriteContext, identity::sessions};
use rondo_core::identity::access::{Caller, KeyScope};

use super::{
    components::exact_time,
    form_data::FormData,
    response::{PageError, unauthorized},
    session::session_token,
};
use crate::extract::{Origin, check_rate};

/// A signed-in person with the rights of their key, and the request that they made. Extracting it from a request that
/// has no session leads to the sign-in page.
pub(crate) struct Visitor {
    pub(crate) app: App,
    pub(crate) caller: Caller,
    /// The time of the request, from which relative times on the page are measured.
    pub(crate) now: Timestamp,
    pub(crate) path: String,
    pub(crate) query: FormData,
    /// Whether the script made the request to refresh the page. It then uses only the `data-live` elements.
    pub(crate) is_polling: bool,
}

impl Visitor {
    /// Gives the context for a change to the catalog. A form has no request id.
    pub(crate) fn write_context(&self) -> WriteContext {
        WriteContext { caller: self.caller.clone(), request_id: None }
    }

    /// Whether the visitor has this scope. This only chooses what a page offers, since each use case checks rights
    /// itself.
    pub(crate) fn can(&self, scope: KeyScope) -> bool {
        self.caller.needs(scope).is_ok()
    }

    /// Renders how long ago or how soon a time is, with the exact time as its tooltip.
    pub(crate) fn relative_time(&self, time: Timestamp) -> Markup {
        let ahead = time.duration_since(self.now);
        let span = match ahead.as_mins().unsigned_abs() {
            0 => "under a minute".to_owned(),
            minutes @ ..90 => format!("{minutes} min"),
            minutes @ ..2880 => format!("{} h", (minutes + 30) / 60),
            minutes => format!("{} days", (minutes + 720) / 1440),
        };
        let words = match ahead.is_positive() {
            true => format!("in {span}"),
            false if ahead.as_mins() == 0 => "just now".to_owned(),
            false => format!("{span} ago"),
        };
        html! { time datetime=(format!("{time:.3}")) title=(exact_time(time)) { (words) } }
    }
}

impl FromRequestParts<App> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, PageError> {
        let origin = Origin::from_request_parts(parts, app).await?;
        let now = app.now();
        let Some(caller) = sessions::authenticate(app, &session_token(&parts.headers, &origin)).await? else {
            return Err(match parts.method.is_safe() {
                true => {
                    PageError::SignInRequired(parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default())
                }
                false => unauthorized("you have been signed out; sign in again in another tab, then try once more"),
            });
        };
        check_rate(parts, &caller)?;
        let path = parts.uri.path().to_owned();
        let query = FormData::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self { app: app.clone(), caller, now, path, query, is_polling: parts.headers.contains_key("x-polling") })
    }
}
