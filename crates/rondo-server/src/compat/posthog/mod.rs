//! PostHog's loop and sandbox environment routes. `rondo-compat` translates the bodies.

mod environments;
mod error;
mod firing;
mod loops;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension, Json,
    body::{Bytes, to_bytes},
    extract::{FromRequest, FromRequestParts, Path, Request},
    handler::Handler,
    http::{
        StatusCode,
        header::{CONTENT_LENGTH, CONTENT_TYPE},
        request::Parts,
    },
};
use rondo_app::App;
use rondo_core::identity::access::{
    Caller, Denied,
    KeyScope::{self, Fire, Read, Write},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::ApiError,
    extract::{Auth, Origin, Params, parse_json, whole},
    routes::Routes,
};

pub(crate) use self::error::Error;

pub(crate) const PREFIX: &str = "/api/projects/";

type Answer = Result<Json<Value>, Error>;

/// A caller of the project in the path who has the route's scope, and the id that the path may hold.
struct Member(Caller, String);

/// What a route asks of a key.
#[derive(Clone, Copy)]
struct Demand {
    scope: KeyScope,
    /// PostHog's name for it, which its clients read from a refusal.
    name: &'static str,
    admits_services: bool,
}

struct Body(Value);

/// A body whose length must be announced, and be at most so many bytes.
struct Measured<const MOST: usize>(Value);

/// A page by `limit` and `offset`.
struct Window {
    limit: u64,
    offset: u64,
    address: String,
}

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    let demand = |scope, name| Demand { scope, name, admits_services: false };
    let read = demand(Read, "loop:read");
    let fire = demand(Fire, "loop:write");
    let write = demand(Write, "loop:write");
    let open = |demand| Demand { admits_services: true, ..demand };
    let trigger = firing::trigger.layer(Extension(Arc::new(firing::Throttle::new())));
    add(routes, "GET loops", read, 200, "list loops", loops::list);
    add(routes, "POST loops", write, 201, "make a loop", loops::create);
    add(routes, "GET loops/{id}", read, 200, "read a loop", loops::show);
    add(routes, "PATCH loops/{id}", write, 200, "change a loop", loops::update);
    add(routes, "DELETE loops/{id}", write, 204, "delete a loop", loops::delete);
    add(routes, "PUT loops/{id}/skill_bundles", write, 200, "replace a loop's skill bundles", loops::replace_bundles);
    add(routes, "POST loops/{id}/run", fire, 200, "run a loop", firing::run);
    add(routes, "POST loops/{id}/trigger", open(fire), 200, "fire a loop's api trigger", trigger);
    add(routes, "GET loops/{id}/runs", open(read), 200, "list a loop's runs", firing::runs);
    add(routes, "POST loops/{id}/preview", read, 200, "preview a prompt", firing::preview);

    let read = demand(Read, "task:read");
    let write = demand(Write, "task:write");
    add(routes, "GET sandbox_environments", read, 200, "list environments", environments::list);
    add(routes, "POST sandbox_environments", write, 201, "make an environment", environments::create);
    add(routes, "GET sandbox_environments/{id}", read, 200, "read an environment", environments::show);
    add(routes, "PATCH sandbox_environments/{id}", write, 200, "change an environment", environments::update);
    add(routes, "DELETE sandbox_environments/{id}", write, 204, "delete an environment", environments::delete);
}

/// With and without the slash at its end.
fn add<T: 'static>(
    routes: &mut Routes,
    line: &str,
    demand: Demand,
    status: u16,
    summary: &str,
    handler: impl Handler<T, App>,
) {
    let line = line.replacen(' ', &format!(" {PREFIX}{{project}}/"), 1);
    let handler = handler.layer(Extension(demand));
    routes
        .add(&format!("{line}/"), demand.scope, &format!("PostHog: {summary}"), handler.clone())
        .gives::<Value>(status);
    routes.add_alias(&line, handler);
}

impl FromRequestParts<App> for Member {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Named {
            project: String,
            #[serde(default)]
            id: String,
        }
        let Auth(caller) =
            Auth::from_request_parts(parts, app).await.map_err(|error| Error::of_key(error, &parts.headers))?;
        let Path(named) = Path::<Named>::from_request_parts(parts, app).await.map_err(|_| Denied::NotFound("route"))?;
        let Extension::<Demand>(demand) = Extension::from_request_parts(parts, app).await?;
        let refusal = if named.project != "@current" && named.project != caller.project.0.to_string() {
            "The key is not one of this project's.".into()
        } else if caller.needs(demand.scope).is_err() {
            format!("The key is missing required scope '{}', which is `{}` in Rondo.", demand.name, demand.scope)
        } else if caller.is_service && !demand.admits_services {
            "A service's key may only call trigger/ and runs/. Use a user's.".into()
        } else {
            return Ok(Self(caller, named.id));
        };
        Err(Denied::Forbidden(refusal).into())
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, Error> {
        let is_other = request
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| !kind.to_str().is_ok_and(|kind| kind.contains("json")));
        let unsupported = || ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported", "Send JSON.");
        let body = parse_json(&whole(Bytes::from_request(request, state).await)?);
        Ok(Self(body.map_err(|error| if is_other { unsupported() } else { error })?))
    }
}

impl<S: Send + Sync, const MOST: usize> FromRequest<S> for Measured<MOST> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        let too_large = || Denied::TooLarge(format!("The body is over {MOST} bytes."));
        match request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok()) {
            None | Some(0) => {
                Err(ApiError::new(StatusCode::LENGTH_REQUIRED, "length", "Send a body, and its Content-Length.").into())
            }
            Some(length) if length > MOST => Err(too_large().into()),
            Some(_) => Ok(Self(parse_json(&to_bytes(request.into_body(), MOST).await.map_err(|_| too_large())?)?)),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Window {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let Params::<HashMap<String, String>>(query) = Params::from_request_parts(parts, state).await?;
        let Origin(origin) = Origin::from_request_parts(parts, state).await?;
        let number = |name: &str| query.get(name)?.parse::<u32>().ok().map(u64::from);
        let limit = number("limit").filter(|limit| *limit > 0).map_or(50, |limit| limit.min(100));
        Ok(Self { limit, offset: number("offset").unwrap_or(0), address: format!("{origin}{}", parts.uri.path()) })
    }
}

impl Window {
    fn page(&self, results: Vec<Value>, count: u64) -> Value {
        let Self { limit, offset, address } = self;
        let from = |offset: u64| format!("{address}?limit={limit}&offset={offset}");
        let next = (offset + limit < count).then(|| from(offset + limit));
        let previous = (*offset > 0).then(|| from(offset.saturating_sub(*limit)));
        json!({"count": count, "next": next, "previous": previous, "results": results})
    }
}
