//! Passes a provider's reply to the agent, and shows it to the meter on the way.
//!
//! The end of the reply is held back until its call has been settled, so that the agent's next request finds the room.

use std::{
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, Channel, channel::Sender};
use hyper::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::sync::oneshot;

use super::meter::Meter;
use crate::{
    GatewayEvent,
    reply::{Refusal, Reply, full_body, reply},
    session::Session,
    upstream::Redactor,
};

const LARGEST_REPLY: usize = 128 << 20;
const LARGEST_ERROR: usize = 64 << 10;
const CHUNKS_IN_FLIGHT: usize = 8;

/// The channel on which the agent waits for the start of its reply. It closes when the agent hangs up.
pub(super) type Responder = oneshot::Sender<Result<Reply, Refusal>>;

/// A reply that has been read as far as it goes, and whose end the agent has not had yet.
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    /// The body or event in which the provider turned the request down, with no credential in it.
    pub(super) error: Option<Bytes>,
    rest: Rest,
}

enum Rest {
    Body(Result<Bytes>),
    /// The events have been passed on. The result says whether they came to a proper end.
    EndOfStream(Sender<Bytes, anyhow::Error>, Result<()>),
}

/// The meter of one call, which is also read while the reply is still arriving.
pub(super) struct SharedMeter(pub(super) Mutex<Meter>);

impl SharedMeter {
    pub(super) fn lock(&self) -> MutexGuard<'_, Meter> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads a provider's reply. A stream is passed on as it arrives, and then `responder` is taken.
pub(super) async fn receive(
    session: &Session,
    response: Response,
    redactor: &Redactor,
    responder: &mut Option<Responder>,
    meter: &SharedMeter,
) -> Answer {
    let status = response.status();
    let headers = redactor.headers(response.headers());
    let is_events = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    if !status.is_success() {
        let error = session.revoked.run_until_cancelled(read_error(response)).await.unwrap_or_default();
        let error = redactor.error(error);
        return Answer { status, headers, error: Some(error.clone()), rest: Rest::Body(Ok(error)) };
    }
    let rest = if is_events {
        let (mut sender, body) = Channel::new(CHUNKS_IN_FLIGHT);
        responder.take().map(|responder| responder.send(Ok(reply(status, headers.clone(), body.boxed_unsync()))));
        let ended = until_stopped(session, read_events(session, response, redactor, &mut sender, meter)).await;
        Rest::EndOfStream(sender, ended)
    } else {
        let chunks = until_stopped(session, chunks(session, response).try_collect::<Vec<_>>()).await;
        let body = chunks.map(|chunks| Bytes::from(chunks.concat()));
        Rest::Body(body.inspect(|body| meter.lock().read_body(body)).map(|body| redactor.answer(body)))
    };
    Answer { status, headers, error: meter.lock().error.take().map(|error| redactor.error(error.into())), rest }
}

impl Answer {
    /// Sends the agent the part of the reply that was held back.
    pub(super) fn finish(self, responder: &mut Option<Responder>) -> Result<(), Refusal> {
        match self.rest {
            Rest::Body(body) => {
                let body = full_body(body.map_err(|error| error.context("the provider's reply broke off"))?);
                responder.take().map(|responder| responder.send(Ok(reply(self.status, self.headers, body))));
            }
            // The agent must see a reply that was cut off as broken, not as finished.
            Rest::EndOfStream(sender, Err(error)) => sender.abort(error),
            Rest::EndOfStream(_, Ok(())) => {}
        }
        Ok(())
    }
}

async fn until_stopped<T>(session: &Session, work: impl Future<Output = Result<T>>) -> Result<T> {
    session.revoked.run_until_cancelled(work).await.unwrap_or_else(|| anyhow::bail!("the run has been stopped"))
}

async fn read_events(
    session: &Session,
    response: Response,
    redactor: &Redactor,
    sender: &mut Sender<Bytes, anyhow::Error>,
    meter: &SharedMeter,
) -> Result<()> {
    // Agents take a last event that lacks its blank line, so the meter must too.
    let forwarded_chunks =
        forwarded_chunks(session, response, redactor, sender).chain(stream::iter([Ok("\n\n".into())]));
    let mut events = pin!(SseByteStream::new(forwarded_chunks.map_err(std::io::Error::other)));
    while let Some(event) = events.try_next().await? {
        meter.lock().read_event(&event.event.unwrap_or_default(), &event.data.unwrap_or_default());
    }
    Ok(())
}

/// Yields each chunk of the reply once the agent has it. A chunk that the agent has hung up on is yielded too, since it
/// has been paid for, and the stream ends after it.
fn forwarded_chunks<'a>(
    session: &'a Session,
    response: Response,
    redactor: &'a Redactor,
    sender: &'a mut Sender<Bytes, anyhow::Error>,
) -> impl Stream<Item = Result<Bytes>> + Send + 'a {
    let start = (Box::pin(chunks(session, response)), sender, true);
    stream::try_unfold(start, move |(mut chunks, sender, agent_is_reading)| async move {
        ensure!(agent_is_reading, "the agent has hung up");
        let Some(chunk) = chunks.try_next().await? else { return Ok(None) };
        let agent_is_reading = sender.send_data(redactor.answer(chunk.clone())).await.is_ok();
        Ok(Some((chunk, (chunks, sender, agent_is_reading))))
    })
}

fn chunks(session: &Session, response: Response) -> impl Stream<Item = Result<Bytes>> + Send {
    stream::try_unfold((response, 0), move |(mut response, size)| async move {
        let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? else { return Ok(None) };
        let size = size + chunk.len();
        ensure!(size <= LARGEST_REPLY, "the reply is too long");
        session.report(GatewayEvent::Activity);
        Ok(Some((chunk, (response, size))))
    })
}

/// Reads as much of an error's body as arrives, up to a limit.
pub(super) async fn read_error(mut response: Response) -> Bytes {
    let mut body = Vec::new();
    while body.len() < LARGEST_ERROR
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body.into()
}
