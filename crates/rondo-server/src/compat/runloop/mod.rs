//! Runloop's registry of agents, objects and secrets. These routes are Rondo's only API for the three.

mod agents;
mod objects;
mod secrets;

use std::str::FromStr;

use axum::{
    Json,
    extract::FromRequestParts,
    handler::Handler,
    http::{HeaderValue, StatusCode, request::Parts},
    middleware::map_response,
    response::Response,
    routing::{any, get, post},
};
use rondo_app::{App, catalog::WriteContext};
use rondo_core::{
    identity::access::{
        Denied,
        KeyScope::{Read, Write},
    },
    page::{Counted, Listing, Page},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    error::{ApiError, ApiResult},
    extract::{Auth, Params},
    routes::Routes,
};

const USUAL_PAGE: u16 = 20;
const LARGEST_PAGE: u16 = 5000;

/// A caller who writes, with the id that the SDKs keep the same when they retry.
struct Writer(WriteContext);

#[derive(Deserialize)]
struct Paging {
    limit: Option<u64>,
    starting_after: Option<String>,
    include_total_count: Option<bool>,
}

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    macro_rules! add {
        ($line:literal, $scope:expr, $summary:literal, $handler:expr) => {
            routes.add($line, $scope, $summary, $handler.layer(map_response(for_the_sdks)))
        };
    }
    add!("POST /v1/agents", Write, "Register an agent", agents::create).takes::<agents::New>().gives::<agents::View>(200);
    add!("GET /v1/agents", Read, "List agents", agents::list)
        .filters(&["name", "search", "version"]).parameter("query", "is_public", "boolean").lists::<agents::View>("agents");
    add!("GET /v1/agents/list_public", Read, "List the built-in agents", agents::list_public)
        .filters(&["name", "search", "version"]).lists::<agents::View>("agents");
    add!("GET /v1/agents/devbox_counts", Read, "Count live sandboxes by agent", agents::counts).gives::<agents::Counts>(200);
    add!("GET /v1/agents/{id}", Read, "Read an agent", agents::show).gives::<agents::View>(200);
    add!("POST /v1/agents/{id}/delete", Write, "Delete an agent", agents::delete).gives::<Map<String, Value>>(200);

    add!("POST /v1/objects", Write, "Begin an upload", objects::create).takes::<objects::New>().gives::<objects::View>(200);
    add!("GET /v1/objects", Read, "List objects", objects::list)
        .filters(&["name", "search", "content_type", "state"]).lists::<objects::View>("objects");
    add!("GET /v1/objects/list_public", Read, "List public objects, of which there are none", objects::list_public)
        .lists::<objects::View>("objects");
    add!("GET /v1/objects/{id}", Read, "Read an object", objects::show).gives::<objects::View>(200);
    add!("POST /v1/objects/{id}/complete", Write, "End an upload", objects::complete).gives::<objects::View>(200);
    add!("GET /v1/objects/{id}/download", Read, "Get a URL for an object's bytes", objects::download_url)
        .parameter("query", "duration_seconds", "integer").gives::<objects::Download>(200);
    add!("POST /v1/objects/{id}/delete", Write, "Delete an object", objects::delete).gives::<objects::View>(200);
    routes.add_unlisted("/v1/objects/{id}/content", get(objects::download).put(objects::upload));

    add!("POST /v1/secrets", Write, "Make a secret", secrets::create).takes::<secrets::New>().gives::<secrets::View>(200);
    add!("GET /v1/secrets", Read, "List secrets", secrets::list).lists::<secrets::View>("secrets");
    add!("GET /v1/secrets/{name}", Read, "Read a secret's record", secrets::show).gives::<secrets::View>(200);
    add!("GET /v1/secrets/id/{id}", Read, "Read a secret's record", secrets::show).gives::<secrets::View>(200);
    add!("POST /v1/secrets/{name}", Write, "Change a secret", secrets::update).takes::<secrets::Update>().gives::<secrets::View>(200);
    add!("POST /v1/secrets/id/{id}/update", Write, "Change a secret", secrets::update)
        .takes::<secrets::Update>().gives::<secrets::View>(200);
    add!("POST /v1/secrets/{name}/delete", Write, "Delete a secret", secrets::delete).gives::<secrets::View>(200);
    add!("POST /v1/secrets/id/{id}/delete", Write, "Delete a secret", secrets::delete).gives::<secrets::View>(200);
    // For the secret named `id`, whose path looks like another route's.
    routes.add_unlisted("/v1/secrets/id/delete", post(secrets::delete));

    for path in ["/v1/devboxes", "/v1/devboxes/{*rest}"] {
        routes.add_unlisted(path, any(no_devboxes.layer(map_response(for_the_sdks))));
    }
}

async fn no_devboxes() -> ApiError {
    let message = "Rondo has no devboxes; to run a registered agent, name it as a loop's `agent` in POST /v1/loops";
    ApiError::new(StatusCode::NOT_IMPLEMENTED, "not_supported", message)
}

/// They know a refused field as 400, and would retry these lasting refusals for half a minute.
async fn for_the_sdks(mut response: Response) -> Response {
    match response.status() {
        StatusCode::UNPROCESSABLE_ENTITY => *response.status_mut() = StatusCode::BAD_REQUEST,
        StatusCode::CONFLICT | StatusCode::NOT_IMPLEMENTED => {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        _ => {}
    }
    response
}

impl FromRequestParts<App> for Writer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let Auth(caller) = Auth::from_request_parts(parts, app).await?;
        caller.needs(Write)?;
        let request_id = parts.headers.get("x-request-id").and_then(|id| id.to_str().ok()).filter(|id| !id.is_empty());
        Ok(Self(WriteContext { caller, request_id: request_id.map(str::to_owned) }))
    }
}

impl Paging {
    fn page<Id: FromStr + ToString>(&self) -> Result<Page, Denied> {
        let unknown =
            |_| Denied::invalid("starting_after", "it is not an id of this kind", "give the last id of a page");
        let after = self.starting_after.as_deref().map(str::parse::<Id>).transpose().map_err(unknown)?;
        Ok(Page { limit: self.limit(), starting_after: after.map(|id| id.to_string()) })
    }

    fn limit(&self) -> u16 {
        self.limit.map_or(USUAL_PAGE, |limit| limit.clamp(1, LARGEST_PAGE.into()) as u16)
    }

    fn list<T, View: Serialize>(&self, plural: &str, found: Counted<T>, view: impl Fn(T) -> View) -> Json<Value> {
        let Counted { page: Listing { items, has_more }, total } = found;
        let (items, total): (Vec<View>, _) = (items.into_iter().map(view).collect(), Some(total));
        Json(
            json!({plural: items, "has_more": has_more, "total_count": total.filter(|_| self.include_total_count != Some(false))}),
        )
    }
}

type Paged = Params<Paging>;

/// Runloop's own tools send the field, with the value false.
fn refuse_public(is_public: Option<bool>) -> Result<(), Denied> {
    match is_public {
        Some(true) => Err(Denied::invalid("is_public", "nothing is shared between orgs", "leave it out")),
        Some(false) | None => Ok(()),
    }
}
