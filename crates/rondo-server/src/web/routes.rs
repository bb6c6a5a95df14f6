//! The web app's route table.

use axum::{
    middleware::from_fn_with_state,
    routing::{MethodRouter, get, post},
};
use rondo_app::App;

use super::{
    assets,
    pages::{
        agents, catalog, contexts, editor, events, findings, inbox, keys, loops, review, runs, secrets, sign_in, start,
        users,
    },
    security::guard,
};
use crate::routes::{Endpoint, Routes};

/// Adds every page to the router, behind the guard. None of them is listed in the OpenAPI document.
#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes, app: &App) {
    let mut add = |path: &str, methods: MethodRouter<App>| routes.add_unlisted(path, methods.layer(from_fn_with_state(app.clone(), guard)));
    add("/", get(Endpoint::new(review::show)));
    add("/pulls", get(Endpoint::new(review::pull_requests)));
    add("/start", get(Endpoint::new(start::show)));
    add("/start/model", post(Endpoint::new(start::save_model_key)));
    add("/sign-in", get(Endpoint::new(sign_in::form)).post(Endpoint::new(sign_in::submit)));
    add("/sign-out", post(Endpoint::new(sign_in::sign_out)));
    add("/loops", get(Endpoint::new(loops::list)));
    add("/loops/new", get(Endpoint::new(editor::new)).post(Endpoint::new(editor::submit)));
    add("/loops/{id}", get(Endpoint::new(loops::show)));
    add("/loops/{id}/edit", get(Endpoint::new(editor::edit)).post(Endpoint::new(editor::submit)));
    add("/loops/{id}/fire", get(Endpoint::new(loops::ask_for_inputs)).post(Endpoint::new(loops::fire)));
    add("/loops/{id}/try", post(Endpoint::new(loops::try_out)));
    add("/loops/{id}/order", post(Endpoint::new(loops::command)));
    add("/loops/{id}/dismiss", post(Endpoint::new(loops::dismiss)));
    add("/runs", get(Endpoint::new(runs::list)));
    add("/runs/{id}", get(Endpoint::new(runs::show)));
    add("/runs/{id}/transcript", get(Endpoint::new(runs::transcript_piece)));
    add("/runs/{id}/files/{index}", get(Endpoint::new(runs::changed_file)));
    add("/runs/{id}/artifacts/{*name}", get(Endpoint::new(runs::artifact)));
    add("/runs/{id}/again", post(Endpoint::new(runs::run_again)));
    add("/runs/{id}/cancel", post(Endpoint::new(runs::cancel)));
    add("/runs/{id}/dismiss", post(Endpoint::new(runs::dismiss)));
    add("/runs/{id}/redeliver", post(Endpoint::new(runs::redeliver)));
    add("/runs/{id}/deliver", post(Endpoint::new(runs::deliver)));
    add("/runs/{id}/messages", post(Endpoint::new(runs::reply)));
    add("/runs/{id}/approve", post(Endpoint::new(runs::approve)));
    add("/runs/{id}/reject", post(Endpoint::new(runs::reject)));
    add("/inbox", get(Endpoint::new(inbox::show)).post(Endpoint::new(inbox::mark_read)));
    add("/events", get(Endpoint::new(events::list)));
    add("/events/{id}", get(Endpoint::new(events::show)));
    add("/findings", get(Endpoint::new(findings::list)));
    add("/findings/{id}", get(Endpoint::new(findings::show)).post(Endpoint::new(findings::set_state)));
    add("/contexts", get(Endpoint::new(contexts::list)).post(Endpoint::new(contexts::create)));
    add("/contexts/{name}", get(Endpoint::new(contexts::show)).post(Endpoint::new(contexts::save)));
    add("/contexts/{name}/feed", post(Endpoint::new(contexts::post)));
    add("/agents", get(Endpoint::new(agents::list)).post(Endpoint::new(agents::register)));
    add("/agents/{id}/delete", post(Endpoint::new(agents::delete)));
    add("/secrets", get(Endpoint::new(secrets::list)).post(Endpoint::new(secrets::save)));
    add("/secrets/delete", post(Endpoint::new(secrets::delete)));
    add("/users", get(Endpoint::new(users::list)).post(Endpoint::new(users::create)));
    add("/users/{id}", post(Endpoint::new(users::change)));
    add("/keys", get(Endpoint::new(keys::list)).post(Endpoint::new(keys::create)));
    add("/keys/{id}/revoke", post(Endpoint::new(keys::revoke)));
    add("/assets/{version}/{name}", get(Endpoint::new(assets::serve)));
    for kind in catalog::Kind::ALL {
        let path = kind.path();
        add(&path, get(Endpoint::new(catalog::list).extension(kind)));
        add(&format!("{path}/new"), get(Endpoint::new(catalog::new).extension(kind)).post(Endpoint::new(catalog::create).extension(kind)));
        add(&format!("{path}/edit/{{name}}"), get(Endpoint::new(catalog::edit).extension(kind)).post(Endpoint::new(catalog::save).extension(kind)));
        add(&format!("{path}/test/{{name}}"), post(Endpoint::new(catalog::test).extension(kind)));
        add(&format!("{path}/delete/{{name}}"), post(Endpoint::new(catalog::delete).extension(kind)));
    }
}
