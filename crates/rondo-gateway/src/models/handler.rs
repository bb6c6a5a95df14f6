//! Checks a model request's route and token, and starts the task that carries out the call.

use std::sync::Arc;

use anyhow::Context;
use hyper::{HeaderMap, Method, Request, StatusCode, body::Incoming, header::AUTHORIZATION};
use rondo_core::text;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::{api::Api, call::Call};
use crate::{
    GatewayEvent,
    reply::{Refusal, Reply},
    session::Session,
};

pub(crate) async fn answer(session: Arc<Session>, request: Request<Incoming>) -> Result<Reply, Refusal> {
    let (head, body) = request.into_parts();
    let Some((api, is_token_count)) = Api::from_path(head.uri.path()).filter(|_| head.method == Method::POST) else {
        let route = text::one_line(head.uri.path(), 100);
        return Err(Refusal::new(
            StatusCode::NOT_FOUND,
            format!("the gateway does not forward {} {route}", head.method),
        ));
    };
    let Some(models) = session.grants.models.clone().filter(|_| has_token(&head.headers, &session.token)) else {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "this is not the run's token"));
    };
    session.report(GatewayEvent::Activity);

    // The call gets a task of its own, so that it is settled even if the client hangs up and this future is dropped.
    let (responder, reply) = oneshot::channel();
    let call = Call::new(session.clone(), models, api, &head);
    session.tasks.spawn(call.run(body, is_token_count, responder).in_current_span());
    reply.await.context("the call was abandoned")?
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let bearer = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    headers.get("x-api-key").is_some_and(|key| key == token) || bearer == Some(token.as_bytes())
}
