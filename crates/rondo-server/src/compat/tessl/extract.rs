//! Authenticates a request to Tessl's routes, and reads its URL and its body.

use std::collections::BTreeMap;

use aide::{OperationInput, generate::GenContext, openapi::Operation};
use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::request::Parts,
};
use rondo_app::App;
use rondo_compat::tessl::{self, RequestUrl};
use rondo_core::identity::access::{Caller, Denied};
use serde_json::Value;

use super::error::{Error, Result};
use crate::extract::{self, Auth, Origin, Params};

/// A request whose key belongs to the project and the workspace that its URL names, if it names any.
pub(super) struct ProjectRequest {
    pub(super) caller: Caller,
    /// The id in the path, which is empty if the route has none.
    pub(super) id: String,
    /// The name of the action in the path, on the route that has one in place of an id.
    pub(super) name: Option<String>,
    pub(super) url: RequestUrl,
}

/// A JSON body, whose refusals have Tessl's shape.
pub(super) struct Body(pub(super) Value);

impl FromRequestParts<App> for ProjectRequest {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Auth(caller) = Auth::from_request_parts(parts, app).await?;
        let Origin(origin) = Origin::from_request_parts(parts, app).await?;
        let Params(query) = Params::from_request_parts(parts, app).await?;
        let Path::<BTreeMap<String, String>>(mut path) =
            Path::from_request_parts(parts, app).await.map_err(|_| Denied::NotFound("route"))?;
        let url = RequestUrl { origin, path: parts.uri.path().to_owned(), query };
        tessl::check_project(&caller, path.get("project").map(String::as_str).or(url.filter("projectId")))?;
        tessl::check_workspace(&caller, url.filter("workspaceId"))?;
        Ok(Self { caller, id: path.remove("id").unwrap_or_default(), name: path.remove("name"), url })
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let extract::Body(body) = extract::Body::from_request(request, state).await?;
        Ok(Self(body))
    }
}

impl OperationInput for ProjectRequest {}

impl OperationInput for Body {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        extract::Body::<Value>::operation_input(context, operation);
    }
}
