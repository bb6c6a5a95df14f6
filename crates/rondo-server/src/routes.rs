//! Adds a route to the router and to the OpenAPI document at once, so that the two cannot differ.

use axum::{
    Json, Router,
    handler::Handler,
    http::Method,
    routing::{MethodFilter, MethodRouter, get, on},
};
use rondo_app::App;
use rondo_core::identity::access::KeyScope;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::error::ApiError;

pub(crate) struct Routes {
    router: Router<App>,
    paths: Value,
    schemas: SchemaGenerator,
}

/// The description of the route that was just added.
pub(crate) struct Operation<'a> {
    description: &'a mut Value,
    schemas: &'a mut SchemaGenerator,
}

impl Routes {
    pub(crate) fn new() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }

    /// Takes a line such as `GET /v1/loops/{id}`. `scope` is what the handler's use case demands.
    pub(crate) fn add<T: 'static>(
        &mut self,
        line: &str,
        scope: KeyScope,
        summary: &str,
        handler: impl Handler<T, App>,
    ) -> Operation<'_> {
        let (method, path) = self.add_alias(line, handler);

        let path = path.replace("{*", "{");
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<Value> = names
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let description = &mut self.paths[&path][method.to_lowercase()];
        *description = json!({"summary": summary, "security": [{"key": [scope]}], "parameters": parameters});
        description["responses"]["default"] = match path.starts_with("/v1") {
            true => with_json("A refusal", self.schemas.subschema_for::<ApiError>().into()),
            false => {
                with_json("A refusal, in the shape of the API that the route belongs to", json!({"type": "object"}))
            }
        };
        Operation { description, schemas: &mut self.schemas }
    }

    /// For another spelling of a route. Gives its method and its path.
    pub(crate) fn add_alias<'a, T: 'static>(
        &mut self,
        line: &'a str,
        handler: impl Handler<T, App>,
    ) -> (&'a str, &'a str) {
        let (method, path) = line.split_once(' ').expect("a route is a method and a path");
        let filter = method.parse::<Method>().ok().and_then(|method| MethodFilter::try_from(method).ok());
        self.add_unlisted(path, on(filter.expect("the method is a usual one"), handler));
        (method, path)
    }

    /// For what takes no key, or is no operation of its own.
    pub(crate) fn add_unlisted(&mut self, path: &str, methods: MethodRouter<App>) {
        self.router = std::mem::take(&mut self.router).route(path, methods);
    }

    pub(crate) fn into_router(mut self) -> Router<App> {
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "Rondo", "version": env!("CARGO_PKG_VERSION")},
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        });
        self.router.route("/openapi.json", get(Json(document)))
    }
}

impl Operation<'_> {
    pub(crate) fn takes<T: JsonSchema>(self) -> Self {
        self.description["requestBody"] = with_json("The request", self.schemas.subschema_for::<T>().into());
        self
    }

    pub(crate) fn takes_other(self, media_type: &str) -> Self {
        self.description["requestBody"] = json!({"description": "The request", "content": {media_type: {"schema": {"type": "string", "format": "binary"}}}});
        self
    }

    pub(crate) fn filters(self, names: &[&str]) -> Self {
        names.iter().fold(self, |operation, name| operation.parameter("query", name, "string"))
    }

    /// `place` is `query` or `header`.
    pub(crate) fn parameter(self, place: &str, name: &str, kind: &str) -> Self {
        if let Value::Array(parameters) = &mut self.description["parameters"] {
            parameters.push(json!({"name": name, "in": place, "schema": {"type": kind}}));
        }
        self
    }

    pub(crate) fn gives<T: JsonSchema>(self, status: u16) {
        self.description["responses"][status.to_string()] = with_json("Done", self.schemas.subschema_for::<T>().into());
    }

    pub(crate) fn gives_other(self, status: u16, media_type: &str) {
        self.description["responses"][status.to_string()] = json!({"description": "Done", "content": {media_type: {}}});
    }

    pub(crate) fn lists<T: JsonSchema>(self, plural: &str) {
        let properties = json!({plural: {"type": "array", "items": self.schemas.subschema_for::<T>()}, "has_more": {"type": "boolean"}});
        let paged = self.parameter("query", "limit", "integer").parameter("query", "starting_after", "string");
        paged.description["responses"]["200"] =
            with_json("A page, newest first", json!({"type": "object", "properties": properties}));
    }
}

fn with_json(description: &str, schema: Value) -> Value {
    json!({"description": description, "content": {"application/json": {"schema": schema}}})
}
