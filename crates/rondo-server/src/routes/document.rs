//! Assembles the OpenAPI document from the operations.
//!
//! `aide` keeps the schemas in a context of the current thread, so nothing may be awaited between [`begin`] and
//! [`finish`].

use aide::{
    generate::{self, GenContext, in_context},
    openapi::{
        Components, MediaType, OpenApi, Operation, Parameter, PathItem, Paths, ReferenceOr, Response, SchemaObject,
        SecurityScheme,
    },
    operation::{ParamLocation, parameters_from_schema},
    transform::TransformOpenApi,
};
use axum::http::Method;
use rondo_api::ErrorBody;
use schemars::{Schema, generate::SchemaSettings, json_schema};
use serde_json::Value;

use super::route::Route;

/// The name of the security scheme, under which an operation lists the scope that it needs.
pub(super) const SECURITY_SCHEME: &str = "key";

/// Starts an empty set of schemas, in the dialect of OpenAPI 3.1.
pub(super) fn begin() {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    generate::reset_context();
    in_context(|context| context.schema = settings.into_generator());
}

pub(super) fn finish(routes: Vec<Route>) -> OpenApi {
    let mut paths = Paths::default();
    for Route { method, path, mut operation, .. } in routes {
        let path = path.replace("{*", "{");
        in_context(|context| {
            set_path_parameters(context, &mut operation, &path);
            operation.responses.get_or_insert_default().default = Some(ReferenceOr::Item(refusal(context, &path)));
        });
        let item = paths.paths.entry(path).or_insert_with(|| ReferenceOr::Item(PathItem::default()));
        if let ReferenceOr::Item(item) = item {
            *operation_slot(item, &method) = Some(operation);
        }
    }

    let definitions = in_context(|context| context.schema.take_definitions(true));
    let schemas = definitions.into_iter().filter_map(|(name, json)| Some((name, schema_object(json.try_into().ok()?))));
    let components = Components { schemas: schemas.collect(), ..Components::default() };
    let mut document = OpenApi { paths: Some(paths), components: Some(components), ..OpenApi::default() };
    let bearer =
        SecurityScheme::Http { scheme: "bearer".into(), bearer_format: None, description: None, extensions: [].into() };
    let _ = TransformOpenApi::new(&mut document)
        .title("Rondo")
        .version(env!("CARGO_PKG_VERSION"))
        .security_scheme(SECURITY_SCHEME, bearer)
        .strip_null_from_query_params();
    document
}

/// Takes the parameters from the path itself, because a handler that extracts a plain string does not name them.
fn set_path_parameters(context: &mut GenContext, operation: &mut Operation, path: &str) {
    let names: Vec<&str> = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).collect();
    let properties: Value = names.iter().map(|name| (*name, json_schema!({"type": "string"}))).collect();
    let schema = json_schema!({"properties": properties, "required": names});
    let parameters = parameters_from_schema(context, schema, ParamLocation::Path);
    operation.parameters.retain(|parameter| !matches!(parameter, ReferenceOr::Item(Parameter::Path { .. })));
    operation.parameters.splice(..0, parameters.into_iter().map(ReferenceOr::Item));
}

fn refusal(context: &mut GenContext, path: &str) -> Response {
    let (description, schema) = if path.starts_with("/v1") {
        ("A refusal.", context.schema.subschema_for::<ErrorBody>())
    } else {
        ("A refusal, in the shape of the API that the route belongs to.", json_schema!({"type": "object"}))
    };
    let json = MediaType { schema: Some(schema_object(schema)), ..MediaType::default() };
    let content = [("application/json".to_owned(), json)].into();
    Response { description: description.into(), content, ..Response::default() }
}

fn operation_slot<'a>(item: &'a mut PathItem, method: &Method) -> &'a mut Option<Operation> {
    match *method {
        Method::GET => &mut item.get,
        Method::POST => &mut item.post,
        Method::PUT => &mut item.put,
        Method::PATCH => &mut item.patch,
        Method::DELETE => &mut item.delete,
        _ => unreachable!("no route is declared with {method}"),
    }
}

fn schema_object(json_schema: Schema) -> SchemaObject {
    SchemaObject { json_schema, external_docs: None, example: None }
}
