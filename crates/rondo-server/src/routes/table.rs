//! Collects the routes, and turns them into a router that also serves their description.

use aide::{
    OperationInput, OperationOutput,
    generate::{GenContext, in_context},
    openapi::{Operation, Response, StatusCode},
    operation::OperationHandler,
};
use axum::{
    Json, Router,
    handler::Handler,
    routing::{MethodFilter, MethodRouter, get, on},
};
use rondo_app::App;
use rondo_core::identity::access::KeyScope;

use super::{document, endpoint::Endpoint, route::Route};

pub(crate) struct Routes {
    operations: Vec<Route>,
    unlisted: Router<App>,
}

/// All that is needed of a handler's type, so that the code which adds it is not generic.
struct Described {
    endpoint: Endpoint,
    describe_request: fn(&mut GenContext, &mut Operation),
    describe_answers: fn(&mut GenContext, &mut Operation) -> Answers,
}

type Answers = Vec<(Option<StatusCode>, Response)>;

impl Routes {
    pub(crate) fn new() -> Self {
        document::begin();
        Self { operations: Vec::new(), unlisted: Router::new() }
    }

    /// Adds an operation, whose request and answer are described by the handler's types.
    ///
    /// `line` is a method and a path, such as `GET /v1/loops/{id}`. `id` is the public `operationId`. `scope` only
    /// documents what the handler's use case demands.
    pub(crate) fn operation<H, T, I, O>(
        &mut self,
        line: &str,
        id: &str,
        scope: KeyScope,
        summary: &str,
        handler: H,
    ) -> &mut Route
    where
        H: Handler<T, App> + OperationHandler<I, O>,
        T: 'static,
        I: OperationInput,
        O: OperationOutput,
    {
        let handler = Described {
            endpoint: Endpoint::new(handler),
            describe_request: I::operation_input,
            describe_answers: O::inferred_responses,
        };
        self.push(line, id, scope, summary, handler)
    }

    /// Adds a route that the document leaves out, because it takes no key or is no operation of its own.
    pub(crate) fn add_unlisted(&mut self, path: &str, methods: MethodRouter<App>) {
        self.unlisted = std::mem::take(&mut self.unlisted).route(path, methods);
    }

    pub(crate) fn into_router(self) -> Router<App> {
        let mut router = self.unlisted;
        for route in &self.operations {
            let filter = MethodFilter::try_from(route.method.clone()).expect("a route has a standard method");
            for path in [&route.path].into_iter().chain(&route.aliases) {
                router = router.route(path, on(filter, route.endpoint.clone()));
            }
        }
        router.route("/openapi.json", get(Endpoint::new(Json(document::finish(self.operations)))))
    }

    fn push(&mut self, line: &str, id: &str, scope: KeyScope, summary: &str, handler: Described) -> &mut Route {
        let (method, path) = line.split_once(' ').expect("a route is a method and a path");
        let mut route = Route {
            method: method.parse().expect("a route has a standard method"),
            path: path.to_owned(),
            aliases: Vec::new(),
            endpoint: handler.endpoint,
            operation: Operation {
                operation_id: Some(id.to_owned()),
                summary: Some(summary.to_owned()),
                security: vec![[(document::SECURITY_SCHEME.to_owned(), vec![scope.to_string()])].into()],
                ..Operation::default()
            },
        };
        let answers = in_context(|context| {
            (handler.describe_request)(context, &mut route.operation);
            (handler.describe_answers)(context, &mut route.operation)
        });
        for (status, answer) in answers {
            if let Some(status) = status {
                route.set_response(status, answer);
            }
        }
        self.operations.push_mut(route)
    }
}
