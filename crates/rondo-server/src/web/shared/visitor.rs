//! The signed-in person for whom a page is rendered.

use axum::{extract::FromRequestParts, http::request::Parts};
use jiff::{Timestamp, tz::TimeZone};
use maud::{Markup, html};
use rondo_app::{App, catalog::WriteContext, identity::sessions};
use rondo_core::identity::access::{Caller, KeyScope};

use super::{
    form_data::FormData,
    response::{Flash, PageError, PageResult, on_this_site, unauthorized},
    session::{cookie_value, session_token},
};
use crate::extract::{Origin, check_rate};

/// A signed-in person with the rights of their key, and the request that they made. Extracting it from a request that
/// has no session leads to the sign-in page.
pub(crate) struct Visitor {
    pub(crate) app: App,
    pub(crate) caller: Caller,
    /// The time of the request, from which relative times on the page are measured.
    pub(crate) now: Timestamp,
    /// The browser's time zone, which the script tells in a cookie. Without that it is UTC.
    pub(crate) zone: TimeZone,
    pub(crate) path: String,
    /// The path with its query.
    pub(crate) address: String,
    pub(crate) query: FormData,
    /// A text that is the same for each sending of one form.
    pub(crate) request_key: Option<String>,
    pub(crate) flash: Option<Flash>,
    /// The ids of the `data-static` elements that the script already has.
    kept_ids: String,
}

#[derive(Clone)]
pub(crate) struct RequestKey(pub(crate) String);

impl Visitor {
    pub(crate) fn write_context(&self) -> WriteContext {
        WriteContext { caller: self.caller.clone(), request_id: self.request_key.clone() }
    }

    /// Whether the visitor has this scope. This only chooses what a page offers, since each use case checks rights
    /// itself.
    pub(crate) fn can(&self, scope: KeyScope) -> bool {
        self.caller.needs(scope).is_ok()
    }

    /// Whether the page in the browser has this `data-static` element, whose content need then not be rendered.
    pub(crate) fn has_static(&self, id: &str) -> bool {
        self.kept_ids.split(' ').any(|kept| kept == id)
    }

    /// Confirms that a form has taken effect. The visitor goes to the `back` in the form's address, or else to `path`.
    pub(crate) fn done(&self, path: &str, message: impl Into<String>) -> PageResult {
        Flash { message: message.into(), is_bad: false }.and_go_to(self.back_or(path))
    }

    pub(crate) fn back_or<'a>(&'a self, path: &'a str) -> &'a str {
        on_this_site(self.query.get("back")).unwrap_or(path)
    }

    pub(crate) fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// Formats a time in the visitor's zone.
    pub(crate) fn local(&self, time: Timestamp, format: &str) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime(format).to_string()
    }

    pub(crate) fn exact_time(&self, time: Timestamp) -> String {
        self.local(time, "%-d %b %Y, %T %Z")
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
        let words = match ahead.as_secs() > 1 {
            true => format!("in {span}"),
            false if ahead.as_mins() == 0 => "just now".to_owned(),
            false => format!("{span} ago"),
        };
        html! { time datetime=(format!("{time:.3}")) title=(self.exact_time(time)) { (words) } }
    }
}

impl FromRequestParts<App> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, PageError> {
        let origin = Origin::from_request_parts(parts, app).await?;
        let now = app.now();
        let address = parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let Some(caller) = sessions::authenticate(app, &session_token(&parts.headers, &origin)).await? else {
            return Err(match parts.method.is_safe() {
                true => PageError::SignInRequired(address),
                false => unauthorized("you have been signed out; sign in again, and then try once more"),
            });
        };
        check_rate(parts, &caller)?;
        let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let zone = cookie_value(&parts.headers, "rondo_zone").and_then(|name| TimeZone::get(&name).ok());
        Ok(Self {
            app: app.clone(),
            caller,
            now,
            zone: zone.unwrap_or(TimeZone::UTC),
            path: parts.uri.path().to_owned(),
            address,
            query: FormData::parse(parts.uri.query().unwrap_or_default().as_bytes()),
            request_key: parts.extensions.get().map(|RequestKey(key)| key.clone()),
            // Another tab that only keeps itself current must not take this one's confirmation.
            flash: Flash::read(&parts.headers).filter(|_| matches!(header("x-script"), "" | "refresh")),
            kept_ids: header("x-static").to_owned(),
        })
    }
}
