//! One operation of an API: where it is served, what serves it and how it is described.

use aide::{
    OperationOutput,
    generate::in_context,
    openapi::{MediaType, Operation, ReferenceOr, Response, StatusCode},
};
use axum::{Json, http::Method, response::Response as HttpResponse};
use schemars::JsonSchema;

use super::endpoint::Endpoint;

pub(crate) struct Route {
    pub(super) method: Method,
    pub(super) path: String,
    /// Other paths that serve the operation, which the document leaves out.
    pub(super) aliases: Vec<String>,
    pub(super) endpoint: Endpoint,
    pub(super) operation: Operation,
}

impl Route {
    /// Adds a value to each request, which the handler takes with `Extension`.
    pub(crate) fn extension<T: Clone + Send + Sync + 'static>(&mut self, value: T) -> &mut Self {
        self.endpoint = self.endpoint.clone().extension(value);
        self
    }

    /// Changes each response, including the refusals of the handler's extractors.
    pub(crate) fn map_response(&mut self, change: fn(HttpResponse) -> HttpResponse) -> &mut Self {
        self.endpoint = self.endpoint.clone().map_response(change);
        self
    }

    /// Serves the operation at another path too.
    pub(crate) fn alias(&mut self, path: &str) -> &mut Self {
        self.aliases.push(path.to_owned());
        self
    }

    /// Describes a JSON answer that the handler's return type does not describe.
    pub(crate) fn gives<T: JsonSchema>(&mut self, status: u16) -> &mut Self {
        let response = in_context(|context| Json::<T>::operation_response(context, &mut self.operation));
        self.set_response(StatusCode::Code(status), response.unwrap_or_default())
    }

    /// Describes an answer that is not JSON.
    pub(crate) fn gives_other(&mut self, status: u16, media_type: &str) -> &mut Self {
        let content = [(media_type.to_owned(), MediaType::default())].into();
        self.set_response(StatusCode::Code(status), Response { content, ..Response::default() })
    }

    pub(super) fn set_response(&mut self, status: StatusCode, mut response: Response) -> &mut Self {
        if response.description.is_empty() {
            response.description = "The request succeeded.".into();
        }
        self.operation.responses.get_or_insert_default().responses.insert(status, ReferenceOr::Item(response));
        self
    }
}
