//! Authenticates a request that changes the registry.

use aide::OperationInput;
use axum::{extract::FromRequestParts, http::request::Parts};
use rondo_app::{App, catalog::WriteContext};
use rondo_core::identity::access::KeyScope;

use crate::{
    error::{ApiError, ApiResult},
    extract::Auth,
};

/// A caller who may write, with the request id that the SDKs keep the same when they retry. The scope is checked here
/// so that a key without it is refused before its body is read.
pub(super) struct Writer(pub(super) WriteContext);

impl FromRequestParts<App> for Writer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let Auth(caller) = Auth::from_request_parts(parts, app).await?;
        caller.needs(KeyScope::Write)?;
        let request_id = parts.headers.get("x-request-id").and_then(|id| id.to_str().ok()).filter(|id| !id.is_empty());
        Ok(Self(WriteContext { caller, request_id: request_id.map(str::to_owned) }))
    }
}

impl OperationInput for Writer {}
