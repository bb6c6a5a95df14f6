//! Authenticates a request to agent.ceo's routes, and reads its path and its body.

use aide::{OperationInput, generate::GenContext, openapi::Operation};
use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::request::Parts,
};
use rondo_app::App;
use rondo_core::{
    identity::access::{Caller, Denied},
    ids::LoopId,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::error::{Error, Result};
use crate::extract::{self, Auth, id};

/// A request whose key belongs to the org in its path.
pub(super) struct OrgRequest {
    pub(super) caller: Caller,
    id: String,
}

/// A JSON body, whose refusals have agent.ceo's shape.
pub(super) struct Body<T>(pub(super) T);

#[derive(Deserialize)]
struct PathParams {
    org: String,
    #[serde(default)]
    id: String,
}

impl FromRequestParts<App> for OrgRequest {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Auth(caller) = Auth::from_request_parts(parts, app).await?;
        match Path::<PathParams>::from_request_parts(parts, app).await {
            Ok(Path(path)) if path.org == caller.org => Ok(Self { caller, id: path.id }),
            _ => Err(Denied::Forbidden("the key is not one of this org's".into()).into()),
        }
    }
}

impl OrgRequest {
    /// Gives the id of the loop that the path names.
    pub(super) fn loop_id(&self) -> Result<LoopId> {
        Ok(id(&self.id, "loop")?)
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let extract::Body(body) = extract::Body::from_request(request, state).await?;
        Ok(Self(body))
    }
}

impl OperationInput for OrgRequest {}

impl<T> OperationInput for Body<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        extract::Body::<Value>::operation_input(context, operation);
    }
}
