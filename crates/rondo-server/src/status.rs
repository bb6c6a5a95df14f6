//! JSON answers whose status is part of their type, so that the OpenAPI document can state it.

use aide::{
    OperationOutput,
    generate::GenContext,
    openapi::{self, Operation},
};
use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

macro_rules! json_with_status {
    ($(#[$doc:meta])* $name:ident, $status:expr) => {
        $(#[$doc])*
        pub(crate) struct $name<T>(pub(crate) T);

        impl<T: Serialize> IntoResponse for $name<T> {
            fn into_response(self) -> Response {
                ($status, Json(self.0)).into_response()
            }
        }

        impl<T: JsonSchema> OperationOutput for $name<T> {
            type Inner = T;

            fn inferred_responses(
                context: &mut GenContext,
                operation: &mut Operation,
            ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
                let response = Json::<T>::operation_response(context, operation).unwrap_or_default();
                vec![(Some(openapi::StatusCode::Code($status.as_u16())), response)]
            }
        }
    };
}

json_with_status! {
    /// A JSON answer with the status 201.
    Created, StatusCode::CREATED
}

json_with_status! {
    /// A JSON answer with the status 202.
    Accepted, StatusCode::ACCEPTED
}
