//! The web app: pages that are rendered here, and one script that keeps them current.
//!
//! Invariants: all text passes through maud, which escapes it. No page has an inline script or style, so the policy can
//! forbid them. A GET changes nothing, and a POST is taken only from the app's own pages.

mod agents;
mod charts;
mod contexts;
mod editor;
mod findings;
mod forms;
mod inbox;
mod layout;
mod loops;
mod overview;
mod parts;
mod people;
mod runs;
mod secrets;
mod session;
mod shelves;

use axum::{
    Extension,
    extract::Request,
    handler::Handler,
    http::{HeaderMap, HeaderName, HeaderValue, header},
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use rondo_core::{catalog::CatalogKind, identity::access::Denied};

use self::layout::Refusal;
use crate::routes::Routes;

pub use self::session::sign_in_url;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const STYLES: &str = concat!(
    include_str!("assets/styles/tones.css"),
    include_str!("assets/styles/frame.css"),
    include_str!("assets/styles/cards.css"),
    include_str!("assets/styles/charts.css"),
    include_str!("assets/styles/forms.css"),
    include_str!("assets/styles/run.css"),
    include_str!("assets/styles/narrow.css"),
);
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    let mut pages = vec![
        ("/", get(overview::show)),
        ("/sign-in", get(session::form).post(session::sign_in)),
        ("/sign-out", post(session::sign_out)),
        ("/loops/new", get(editor::new).post(editor::submit)),
        ("/loops/{id}", get(loops::show)),
        ("/loops/{id}/edit", get(editor::edit).post(editor::submit)),
        ("/loops/{id}/fire", post(loops::fire)),
        ("/loops/{id}/order", post(loops::order)),
        ("/runs/{id}", get(runs::show)),
        ("/runs/{id}/transcript", get(runs::transcript)),
        ("/runs/{id}/artifacts/{*name}", get(runs::artifact)),
        ("/runs/{id}/cancel", post(runs::cancel)),
        ("/runs/{id}/redeliver", post(runs::redeliver)),
        ("/inbox", get(inbox::show).post(inbox::mark_read)),
        ("/findings", get(findings::list)),
        ("/findings/{id}", get(findings::show).post(findings::set_state)),
        ("/contexts", get(contexts::list).post(contexts::save)),
        ("/contexts/{name}", get(contexts::show).post(contexts::post)),
        ("/agents", get(agents::list).post(agents::register)),
        ("/agents/{id}/delete", post(agents::delete)),
        ("/roles", get(agents::roles).post(agents::save_role)),
        ("/secrets", get(secrets::list).post(secrets::save)),
        ("/secrets/delete", post(secrets::delete)),
        ("/connections/test", post(shelves::test)),
        ("/users", get(people::users).post(people::add_user)),
        ("/users/{id}", post(people::set_status)),
        ("/keys", get(people::keys).post(people::add_key)),
        ("/keys/{id}/revoke", post(people::revoke)),
        ("/assets/app.css", get(asset("text/css", STYLES))),
        ("/assets/app.js", get(asset("text/javascript", include_str!("assets/app.js")))),
        ("/assets/icon.svg", get(asset("image/svg+xml", include_str!("assets/icon.svg")))),
    ].into_iter().map(|(path, methods)| (path.to_owned(), methods)).collect::<Vec<_>>();
    for shelf in CatalogKind::ALL {
        let path = shelves::path(shelf);
        let which = Extension(shelf);
        pages.push((format!("{path}/delete"), post(shelves::delete.layer(which))));
        pages.push((path, get(shelves::list.layer(which)).post(shelves::save.layer(which))));
    }
    for (path, methods) in pages {
        routes.add_unlisted(&path, methods.layer(from_fn(guard)));
    }
}

pub(crate) fn is_a_browser(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"))
}

pub(crate) fn not_found() -> Response {
    protected(Refusal::from(Denied::NotFound("page")).into_response())
}

fn asset(media_type: &'static str, text: &'static str) -> ([(HeaderName, &'static str); 1], &'static str) {
    ([(header::CONTENT_TYPE, media_type)], text)
}

async fn guard(request: Request, next: Next) -> Response {
    protected(match request.method().is_safe() || session::is_from_this_site(&request) {
        true => next.run(request).await,
        false => {
            Refusal::from(Denied::Forbidden("the request did not come from a page of this site".into())).into_response()
        }
    })
}

/// A download keeps its own, stricter policy.
fn protected(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
