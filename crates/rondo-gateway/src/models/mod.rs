//! The model proxy: authenticate, screen, reserve, forward, settle.

mod api;
mod call;
mod media;
mod meter;
mod recall;
mod rejection;
mod relay;
mod request;
mod screen;
mod trial;

use std::sync::Arc;

use anyhow::Context;
use http_body_util::{BodyExt, Limited};
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    body::{Body, Incoming},
    header::AUTHORIZATION,
};
use rondo_core::text;
use tokio::sync::oneshot;

use self::{api::Api, call::Call};
pub use self::{recall::Recall, trial::test_upstream};
use crate::{
    Signal,
    reply::{Refusal, Reply},
    session::Session,
};

/// As large as the providers take.
pub(crate) const LARGEST_REQUEST: usize = 32 << 20;

pub(crate) async fn answer(session: Arc<Session>, request: Request<Incoming>) -> Result<Reply, Refusal> {
    let (head, body) = request.into_parts();
    let Some((api, only_counts)) = Api::of(head.uri.path()).filter(|_| head.method == Method::POST) else {
        let route = text::one_line(head.uri.path(), 100);
        return Err(Refusal::new(
            StatusCode::NOT_FOUND,
            format!("the gateway does not forward {} {route}", head.method),
        ));
    };
    let Some(models) = session.pass.models.clone().filter(|_| has_token(&head.headers, &session.token)) else {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "this is not the run's token"));
    };
    session.signal(Signal::Activity);

    // A task of its own, so that the call is settled even if the client hangs up and this future is dropped.
    let (client, reply) = oneshot::channel();
    let call = Call::new(session.clone(), models, api, &head);
    session.tasks.spawn(call.run(body, only_counts, client));
    reply.await.context("the call was abandoned")?
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let bearer = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    headers.get("x-api-key").is_some_and(|key| key == token) || bearer == Some(token.as_bytes())
}

/// How much memory to set aside for a body before reading it.
fn announced_size(body: &Incoming) -> Result<u32, Refusal> {
    let size = body.size_hint().exact().unwrap_or(LARGEST_REQUEST as u64);
    u32::try_from(size).ok().filter(|size| *size as usize <= LARGEST_REQUEST).ok_or_else(too_large)
}

async fn read(body: Incoming) -> Result<bytes::Bytes, Refusal> {
    Ok(Limited::new(body, LARGEST_REQUEST).collect().await.map_err(|_| too_large())?.to_bytes())
}

fn too_large() -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is over 32 MiB, or was cut short")
}
