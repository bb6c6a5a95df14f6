//! What all of Tessl's routes share: the envelope, paging, filters and the shape of an error.

use std::{collections::BTreeMap, fmt::Display};

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use rondo_app::App;
use rondo_compat::tessl::{project_id, workspace_id};
use rondo_core::{
    identity::access::{Caller, Denied},
    page::Page,
};
use serde_json::{Value, json};
use url::form_urlencoded;
use uuid::Uuid;

use super::PREFIX;
use crate::{
    error::{ApiError, respond},
    extract::{self, Auth, Origin, Params},
};

pub(super) type Answer = Result<Json<Value>, Error>;
pub(super) type WithStatus = Result<(StatusCode, Json<Value>), Error>;

pub(crate) struct Error(ApiError);

pub(super) struct Body(pub(super) Value);

/// A request, apart from its body.
pub(super) struct Asked {
    pub(super) caller: Caller,
    /// The path's `id`, or else its `name`.
    pub(super) id: String,
    pub(super) is_by_name: bool,
    origin: String,
    path: String,
    query: BTreeMap<String, String>,
}

impl FromRequestParts<App> for Asked {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Error> {
        let Auth(caller) = Auth::from_request_parts(parts, app).await?;
        let Origin(origin) = Origin::from_request_parts(parts, app).await?;
        let Params(query) = Params::from_request_parts(parts, app).await?;
        let Path::<BTreeMap<String, String>>(named) =
            Path::from_request_parts(parts, app).await.map_err(|_| Denied::NotFound("route"))?;
        let id = named.get("id").or(named.get("name")).cloned().unwrap_or_default();
        let is_by_name = named.contains_key("name");
        let asked = Self { caller, id, is_by_name, origin, path: parts.uri.path().to_owned(), query };
        asked.check_project(named.get("project").map(String::as_str).or(asked.filter("projectId")))?;
        asked.check_workspace(asked.filter("workspaceId"))?;
        Ok(asked)
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, Error> {
        Ok(Self(extract::Body::from_request(request, state).await?.0))
    }
}

impl Asked {
    /// It may be given by its UUID or by its number.
    pub(super) fn check_project(&self, given: Option<&str>) -> Result<(), Denied> {
        let own = [project_id(self.caller.project).to_string(), self.caller.project.0.to_string()];
        is_among(given, &own)
            .then_some(())
            .ok_or_else(|| Denied::Forbidden(format!("the key opens only the project {}", own[0])))
    }

    /// It may be given by its UUID or by the org's name.
    pub(super) fn check_workspace(&self, given: Option<&str>) -> Result<(), Denied> {
        let own = [workspace_id(&self.caller.org).to_string(), self.caller.org.clone()];
        is_among(given, &own)
            .then_some(())
            .ok_or_else(|| Denied::Forbidden(format!("the key opens only the workspace {}", own[1])))
    }

    pub(super) fn filter(&self, name: &str) -> Option<&str> {
        let spellings = [format!("filter[{name}]"), format!("filter[{name}][eq]"), name.to_owned()];
        spellings.iter().find_map(|spelling| self.query.get(spelling)).map(String::as_str)
    }

    /// A filter that is not among `filters` is refused, as its absence would give a wrong list.
    pub(super) fn page(&self, filters: &[&str]) -> Result<Page, Denied> {
        let mut page = Page::first(100);
        for (key, value) in &self.query {
            let invalid = |remedy: &str| Denied::invalid(key, "it is not supported", remedy);
            let field = key.trim_start_matches("filter[").trim_end_matches("[eq]").trim_end_matches(']');
            match key.as_str() {
                "page[size]" => {
                    page.limit = value
                        .parse()
                        .ok()
                        .filter(|size| (1..=100).contains(size))
                        .ok_or_else(|| invalid("give 1 to 100"))?
                }
                "page[after]" => {
                    page.starting_after =
                        Some(value.parse::<Uuid>().map_err(|_| invalid("follow `links.next`"))?.to_string())
                }
                "sort" if value.split(',').all(|by| ["-createdAt", "-id"].contains(&by)) => {}
                "sort" | "page[before]" => return Err(invalid("lists are newest first; follow `links.next`")),
                _ if filters.contains(&field) || ["projectId", "workspaceId"].contains(&field) => {}
                _ => return Err(invalid("remove it")),
            }
        }
        Ok(page)
    }

    /// Its type, with an `s`, is its route.
    pub(super) fn one(&self, data: Value) -> Json<Value> {
        let [kind, id] = ["type", "id"].map(|key| data[key].as_str().unwrap_or_default());
        Json(json!({"links": {"self": format!("{}{PREFIX}{kind}s/{id}", self.origin)}, "data": data}))
    }

    pub(super) fn many(&self, data: Vec<Value>, has_more: bool) -> Json<Value> {
        let address = |query: &BTreeMap<String, String>| {
            let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
            format!("{}{}?{query}", self.origin, self.path).trim_end_matches('?').to_owned()
        };
        let next = data.last().and_then(|last| last["id"].as_str()).filter(|_| has_more).map(|last| {
            address(&self.query.clone().into_iter().chain([("page[after]".into(), last.into())]).collect())
        });
        Json(
            json!({"links": {"self": address(&self.query), "next": next, "prev": null}, "meta": {"count": data.len()}, "data": data}),
        )
    }
}

pub(super) fn resource(kind: &str, id: impl Display, attributes: Value) -> Value {
    json!({"id": id.to_string(), "type": kind, "attributes": attributes})
}

fn is_among(given: Option<&str>, own: &[String]) -> bool {
    given.is_none_or(|given| own.iter().any(|own| own.eq_ignore_ascii_case(given)))
}

impl<E: Into<ApiError>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status =
            if self.0.status == StatusCode::UNPROCESSABLE_ENTITY { StatusCode::BAD_REQUEST } else { self.0.status };
        respond(
            status,
            json!({"error": {"title": status.canonical_reason(), "status": status.as_u16(), "message": self.0.message}}),
        )
    }
}
