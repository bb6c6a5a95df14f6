//! Authenticates a request to PostHog's routes, and reads its path, its paging and its body.

use aide::{OperationInput, generate::GenContext, openapi::Operation};
use axum::{
    Extension, Json,
    body::{Bytes, to_bytes},
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{
        StatusCode,
        header::{CONTENT_LENGTH, CONTENT_TYPE},
        request::Parts,
    },
};
use rondo_app::App;
use rondo_compat::posthog::OffsetPage;
use rondo_core::identity::access::{Caller, Denied, KeyScope};
use serde::Deserialize;
use serde_json::Value;

use super::error::{Error, Result};
use crate::{
    error::ApiError,
    extract::{self, Auth, Origin, Params, parse_json, whole},
};

/// A request whose key belongs to the project in its path, and has the route's [`Permission`].
pub(super) struct ProjectRequest {
    pub(super) caller: Caller,
    /// The id in the path, which is empty if the route has none.
    pub(super) id: String,
}

/// What a route asks of a key.
#[derive(Clone, Copy)]
pub(super) struct Permission {
    pub(super) scope: KeyScope,
    /// PostHog's name for the scope, which its clients read from a refusal.
    pub(super) name: &'static str,
    pub(super) admits_services: bool,
}

/// A JSON body. Its content type matters only when it is not JSON, for choosing the refusal.
pub(super) struct Body(pub(super) Value);

/// A JSON body whose length must be announced, and be at most `MOST` bytes.
pub(super) struct SizedBody<const MOST: usize>(pub(super) Value);

pub(super) struct Paging(pub(super) OffsetPage);

#[derive(Deserialize)]
struct PathParams {
    project: String,
    #[serde(default)]
    id: String,
}

impl FromRequestParts<App> for ProjectRequest {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Auth(caller) = Auth::from_request_parts(parts, app)
            .await
            .map_err(|error| Error::from_authentication(error, &parts.headers))?;
        let Path(path) =
            Path::<PathParams>::from_request_parts(parts, app).await.map_err(|_| Denied::NotFound("route"))?;
        let Extension::<Permission>(permission) = Extension::from_request_parts(parts, app).await?;
        let refusal = if path.project != "@current" && path.project != caller.project.0.to_string() {
            "The key is not one of this project's.".into()
        } else if caller.needs(permission.scope).is_err() {
            format!(
                "The key is missing required scope '{}', which is `{}` in Rondo.",
                permission.name, permission.scope
            )
        } else if caller.is_service && !permission.admits_services {
            "A service's key may only call trigger/ and runs/. Use a user's.".into()
        } else {
            return Ok(Self { caller, id: path.id });
        };
        Err(Denied::Forbidden(refusal).into())
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let claims_other_type = request
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| !kind.to_str().is_ok_and(|kind| kind.contains("json")));
        let unsupported = || ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported", "Send JSON.");
        let body = parse_json(&whole(Bytes::from_request(request, state).await)?);
        Ok(Self(body.map_err(|error| if claims_other_type { unsupported() } else { error })?))
    }
}

impl<S: Send + Sync, const MOST: usize> FromRequest<S> for SizedBody<MOST> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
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

impl<S: Send + Sync> FromRequestParts<S> for Paging {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Params(query) = Params::from_request_parts(parts, state).await?;
        let Origin(origin) = Origin::from_request_parts(parts, state).await?;
        Ok(Self(OffsetPage::read(&query, format!("{origin}{}", parts.uri.path()))))
    }
}

impl OperationInput for ProjectRequest {}

impl OperationInput for Paging {}

impl OperationInput for Body {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        extract::Body::<Value>::operation_input(context, operation);
    }
}

impl<const MOST: usize> OperationInput for SizedBody<MOST> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<Value>::operation_input(context, operation);
    }
}
