//! A handler whose type is erased.

use std::sync::Arc;

use axum::{extract::Request, handler::Handler, response::Response};
use futures_util::future::BoxFuture;
use rondo_app::App;

type Reply = BoxFuture<'static, Response>;

/// A boxed handler. axum's routing and layers are generic over the handler, so they are compiled once for this type
/// instead of once for each of some two hundred functions.
#[derive(Clone)]
pub(crate) struct Endpoint(Arc<dyn Fn(Request, App) -> Reply + Send + Sync>);

impl Endpoint {
    pub(crate) fn new<T: 'static>(handler: impl Handler<T, App>) -> Self {
        Self(Arc::new(move |request, app| Box::pin(handler.clone().call(request, app))))
    }

    /// Adds a value to each request, which the handler takes with `Extension`.
    pub(crate) fn extension<T: Clone + Send + Sync + 'static>(self, value: T) -> Self {
        Self(Arc::new(move |mut request, app| {
            request.extensions_mut().insert(value.clone());
            (self.0)(request, app)
        }))
    }

    /// Changes each response, including the refusals of the handler's extractors.
    pub(crate) fn map_response(self, change: fn(Response) -> Response) -> Self {
        Self(Arc::new(move |request, app| {
            let reply = (self.0)(request, app);
            Box::pin(async move { change(reply.await) })
        }))
    }
}

impl Handler<(), App> for Endpoint {
    type Future = Reply;

    fn call(self, request: Request, app: App) -> Reply {
        (self.0)(request, app)
    }
}
