//! Rondo's own API, below `/v1`.

mod admin;
mod loops;
mod runs;

use axum::{
    Json, Router,
    routing::{delete, get, post, put},
};
use rondo_store::Listing;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Routes;

pub(crate) fn routes() -> Routes {
    Router::new()
        .route("/loops", get(loops::list).post(loops::create))
        .route("/loops/{id}", get(loops::show).put(loops::replace).patch(loops::patch))
        .route("/loops/{id}/fires", get(loops::fires).post(loops::fire))
        .route("/loops/{id}/{order}", post(loops::order))
        .route("/runs", get(runs::list))
        .route("/runs/{id}", get(runs::show))
        .route("/runs/{id}/cancel", post(runs::cancel))
        .route("/runs/{id}/artifacts/{*name}", get(runs::artifact))
        .route("/roles", get(admin::roles))
        .route("/roles/{name}", put(admin::save_role))
        .route("/users", get(admin::users).post(admin::create_user))
        .route("/keys", get(admin::keys).post(admin::create_key))
        .route("/keys/{id}", delete(admin::revoke_key))
        .route("/orgs", post(admin::create_org))
        .route("/audit", get(admin::audit))
}

fn list<T: Serialize>(plural: &str, Listing { items, has_more }: Listing<T>) -> Json<Value> {
    Json(json!({plural: items, "has_more": has_more}))
}
