//! The web app's route table, and its static files.

use axum::{
    http::header,
    middleware::from_fn,
    routing::{MethodRouter, get, post},
};
use rondo_app::App;
use rondo_core::catalog::CatalogKind;

use super::{
    pages::{
        agents, catalog, contexts, editor, findings, inbox, keys, loops, overview, roles, runs, secrets, sign_in, users,
    },
    security::guard,
};
use crate::routes::{Endpoint, Routes};

/// The stylesheet. Later files override earlier ones.
const STYLES: &str = concat!(
    include_str!("assets/styles/colors.css"),
    include_str!("assets/styles/layout.css"),
    include_str!("assets/styles/cards.css"),
    include_str!("assets/styles/charts.css"),
    include_str!("assets/styles/forms.css"),
    include_str!("assets/styles/run.css"),
    include_str!("assets/styles/narrow.css"),
);

/// Adds every page to the router. None of them is listed in the OpenAPI document.
#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    add(routes, "/", get(Endpoint::new(overview::show)));
    add(routes, "/sign-in", get(Endpoint::new(sign_in::form)).post(Endpoint::new(sign_in::submit)));
    add(routes, "/sign-out", post(Endpoint::new(sign_in::sign_out)));
    add(routes, "/loops/new", get(Endpoint::new(editor::new)).post(Endpoint::new(editor::submit)));
    add(routes, "/loops/{id}", get(Endpoint::new(loops::show)));
    add(routes, "/loops/{id}/edit", get(Endpoint::new(editor::edit)).post(Endpoint::new(editor::submit)));
    add(routes, "/loops/{id}/fire", post(Endpoint::new(loops::fire)));
    add(routes, "/loops/{id}/order", post(Endpoint::new(loops::command)));
    add(routes, "/runs/{id}", get(Endpoint::new(runs::show)));
    add(routes, "/runs/{id}/transcript", get(Endpoint::new(runs::transcript_piece)));
    add(routes, "/runs/{id}/artifacts/{*name}", get(Endpoint::new(runs::artifact)));
    add(routes, "/runs/{id}/cancel", post(Endpoint::new(runs::cancel)));
    add(routes, "/runs/{id}/redeliver", post(Endpoint::new(runs::redeliver)));
    add(routes, "/runs/{id}/deliver", post(Endpoint::new(runs::deliver)));
    add(routes, "/runs/{id}/messages", post(Endpoint::new(runs::reply)));
    add(routes, "/runs/{id}/approve", post(Endpoint::new(runs::approve)));
    add(routes, "/runs/{id}/reject", post(Endpoint::new(runs::reject)));
    add(routes, "/inbox", get(Endpoint::new(inbox::show)).post(Endpoint::new(inbox::mark_read)));
    add(routes, "/findings", get(Endpoint::new(findings::list)));
    add(routes, "/findings/{id}", get(Endpoint::new(findings::show)).post(Endpoint::new(findings::set_state)));
    add(routes, "/contexts", get(Endpoint::new(contexts::list)).post(Endpoint::new(contexts::save)));
    add(routes, "/contexts/{name}", get(Endpoint::new(contexts::show)).post(Endpoint::new(contexts::post)));
    add(routes, "/agents", get(Endpoint::new(agents::list)).post(Endpoint::new(agents::register)));
    add(routes, "/agents/{id}/delete", post(Endpoint::new(agents::delete)));
    add(routes, "/roles", get(Endpoint::new(roles::list)).post(Endpoint::new(roles::save)));
    add(routes, "/secrets", get(Endpoint::new(secrets::list)).post(Endpoint::new(secrets::save)));
    add(routes, "/secrets/delete", post(Endpoint::new(secrets::delete)));
    add(routes, "/connections/test", post(Endpoint::new(catalog::test_connection)));
    add(routes, "/users", get(Endpoint::new(users::list)).post(Endpoint::new(users::create)));
    add(routes, "/users/{id}", post(Endpoint::new(users::set_status)));
    add(routes, "/keys", get(Endpoint::new(keys::list)).post(Endpoint::new(keys::create)));
    add(routes, "/keys/{id}/revoke", post(Endpoint::new(keys::revoke)));
    add(routes, "/assets/app.css", asset("text/css", STYLES));
    add(routes, "/assets/app.js", asset("text/javascript", include_str!("assets/app.js")));
    add(routes, "/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")));
    for kind in CatalogKind::ALL {
        let path = catalog::path(kind);
        let list = Endpoint::new(catalog::list).extension(kind);
        let save = Endpoint::new(catalog::save).extension(kind);
        let delete = Endpoint::new(catalog::delete).extension(kind);
        add(routes, &path, get(list).post(save));
        add(routes, &format!("{path}/delete"), post(delete));
    }
}

/// Adds one address, behind the guard that every page has.
fn add(routes: &mut Routes, path: &str, methods: MethodRouter<App>) {
    routes.add_unlisted(path, methods.layer(from_fn(guard)));
}

/// Serves a constant text with this media type.
fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<App> {
    get(Endpoint::new(([(header::CONTENT_TYPE, media_type)], text)))
}
