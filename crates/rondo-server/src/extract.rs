//! What handlers take from a request, with refusals in Rondo's own shape.

use std::{str::FromStr, sync::Arc};

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Query, Request, rejection::BytesRejection},
    http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts, uri::Authority},
};
use governor::DefaultKeyedRateLimiter;
use rondo_app::{
    App,
    identity::keys::{self, Token},
};
use rondo_core::{
    identity::access::{Caller, Denied},
    ids::ActorId,
    page::Page,
    text::{self, json_size::JsonSize},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use crate::error::{ApiError, ApiResult};

/// Replies wrap what was sent, and many readers stop at 128 levels.
const DEEPEST_BODY: usize = 100;
const USUAL_PAGE: u16 = 20;
const LARGEST_PAGE: u16 = 100;

pub(crate) type Limiter = DefaultKeyedRateLimiter<ActorId>;

/// The holder of the request's key. What they may do is decided where it is done.
pub(crate) struct Auth(pub(crate) Caller);

/// A JSON body, whatever its content type. None at all counts as `{}`.
pub(crate) struct Body<T>(pub(crate) T);

pub(crate) struct Params<T>(pub(crate) T);

pub(crate) struct Paging(pub(crate) Page);

#[derive(Clone)]
pub(crate) struct PublicUrl(pub(crate) Option<Url>);

/// The server's public address, or else the scheme and host by which the client reached it, through a proxy too.
pub(crate) struct Origin(pub(crate) String);

impl<S: Send + Sync> FromRequestParts<S> for Origin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        if let Some(PublicUrl(Some(url))) = parts.extensions.get() {
            return Ok(Self(url.as_str().trim_end_matches('/').to_owned()));
        }
        let header = |name: &str| parts.headers.get(name)?.to_str().ok()?.split(',').next();
        let host = header("x-forwarded-host").or(header("host")).and_then(|host| host.trim().parse().ok());
        let host: Authority = host
            .or(parts.uri.authority().cloned())
            .ok_or_else(|| ApiError::new(StatusCode::BAD_REQUEST, "malformed", "the request names no host"))?;
        Ok(Self(format!("{}://{host}", if header("x-forwarded-proto") == Some("https") { "https" } else { "http" })))
    }
}

impl FromRequestParts<App> for Auth {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let key = bearer(&parts.headers).or_else(|| parts.headers.get("x-api-key")?.to_str().ok()).unwrap_or_default();
        let caller = keys::authenticate(&app, &Token(key.trim().to_owned())).await?.ok_or_else(|| {
            let remedy = "send a valid key as `Authorization: Bearer KEY` or `X-API-Key`";
            ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", remedy)
        })?;
        check_rate(parts, &caller).map(|()| Self(caller))
    }
}

pub(crate) fn check_rate(parts: &Parts, caller: &Caller) -> ApiResult<()> {
    let limiter = parts.extensions.get::<Arc<Limiter>>().filter(|_| !caller.is_admin);
    if limiter.is_some_and(|limiter| limiter.check_key(&caller.actor).is_err()) {
        return Err(Denied::TooOften("too many requests; wait a second".into()).into());
    }
    Ok(())
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        Ok(Self(read(parse_json(&whole(Bytes::from_request(request, state).await)?)?)?))
    }
}

pub(crate) fn whole(body: Result<Bytes, BytesRejection>) -> Result<Bytes, Denied> {
    body.map_err(|_| Denied::TooLarge("the body is over 2 MiB, or was cut short".into()))
}

pub(crate) fn parse_json(bytes: &[u8]) -> ApiResult<Value> {
    let malformed =
        |cause: String| ApiError::new(StatusCode::BAD_REQUEST, "malformed", format!("the body is not JSON: {cause}"));
    let text = text::decode(bytes).map_err(|problem| malformed(problem.message))?;
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    let body = serde_json::from_str(&text).map_err(|error| malformed(error.to_string()))?;
    match JsonSize::of(&body).depth {
        ..=DEEPEST_BODY => Ok(body),
        depth => Err(malformed(format!("it has {depth} levels, and {DEEPEST_BODY} are allowed"))),
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

/// The header by which a request that is sent again can be told.
pub(crate) fn idempotency_key(headers: &HeaderMap, name: &str) -> Result<Option<String>, Denied> {
    headers.get(name).map(|key| check_idempotency_key(key.as_bytes(), name)).transpose()
}

pub(crate) fn check_idempotency_key(key: &[u8], name: &str) -> Result<String, Denied> {
    let is_fit = |key: &&str| (1..=255).contains(&key.len()) && key.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let key = str::from_utf8(key).ok().filter(is_fit).map(str::to_owned);
    key.ok_or_else(|| Denied::invalid(name, "it is not 1 to 255 ASCII characters", "use a UUID"))
}

/// Reads JSON as a type, and names the field at fault.
pub(crate) fn read<T: DeserializeOwned>(value: Value) -> Result<T, Denied> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        let message = error.inner().to_string();
        // A missing field is reported at the object that lacks it.
        let missing =
            message.strip_prefix("missing field `").map(|name| format!("{path}.{}", name.trim_end_matches('`')));
        Denied::invalid(missing.unwrap_or(path).trim_start_matches('.'), text::one_line(&message, 300), "correct it")
    })
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let query = Query::try_from_uri(&parts.uri)
            .map_err(|refusal| ApiError::new(StatusCode::BAD_REQUEST, "malformed", refusal.body_text()))?;
        Ok(Self(query.0))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Paging {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        #[derive(Deserialize)]
        struct Asked {
            limit: Option<u64>,
            starting_after: Option<Uuid>,
        }
        let Params(Asked { limit, starting_after }) = Params::from_request_parts(parts, state).await?;
        let limit = limit.map_or(USUAL_PAGE, |limit| limit.clamp(1, LARGEST_PAGE.into()) as u16);
        Ok(Self(Page { limit, starting_after: starting_after.map(|id| id.to_string()) }))
    }
}

/// An id that is not even well formed is just as unknown as any other.
pub(crate) fn id<T: FromStr>(text: &str, kind: &'static str) -> Result<T, Denied> {
    text.parse().map_err(|_| Denied::NotFound(kind))
}
