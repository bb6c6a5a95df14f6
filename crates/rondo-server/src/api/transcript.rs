//! Streams a run's transcript as server-sent events: `log` for each piece, then `end` with the finished run.
//!
//! The stream reads the stored transcript, so a slow reader holds no memory and one that reconnects misses nothing.

use std::time::Duration;

use anyhow::Result;
use axum::{
    extract::{Path, State},
    http::HeaderMap,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::stream;
use rondo_app::{
    App,
    runs::{self, artifacts},
};
use rondo_core::{identity::access::KeyScope::Read, ids::RunId, run::RunStatus, text};

use crate::{
    error::ApiResult,
    extract::{Auth, id},
    routes::Routes,
};

const LARGEST_PIECE: u64 = 32 * 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A run may wait for approval for days.
const POLL_INTERVAL_WHILE_WAITING: Duration = Duration::from_secs(1);

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/runs/{id}/events", "stream_run", Read, "Follow a run", stream_transcript)
        .gives_other(200, "text/event-stream");
}

async fn stream_transcript(
    State(app): State<App>,
    Auth(caller): Auth,
    Path(run): Path<String>,
    headers: HeaderMap,
) -> ApiResult<Response> {
    let run = runs::find(&app, &caller, id(&run, "run")?).await?.id;
    let offset = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse::<u32>().ok()).unwrap_or(0);
    // One byte is read first, so that storage which is down gives an error instead of a stream that breaks off.
    artifacts::transcript(&app, run, offset.into(), 1).await?;
    let events = stream::try_unfold(Some(offset.into()), move |offset| next_event(app.clone(), run, offset));
    // Without this header, nginx holds a live log back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

/// Waits for the event at `offset`, and gives it with the offset of the next one. No event follows `end`.
async fn next_event(app: App, run: RunId, offset: Option<u64>) -> Result<Option<(Event, Option<u64>)>> {
    let Some(offset) = offset else { return Ok(None) };
    loop {
        // The status is read before the text, so that nothing can be written between the last read and the end.
        let status = runs::load(&app, run).await?.status;
        let mut piece = artifacts::transcript(&app, run, offset, LARGEST_PIECE).await?;
        text::drop_partial_character(&mut piece);
        if !piece.is_empty() {
            let after = offset + piece.len() as u64;
            let event = Event::default().event("log").id(after.to_string()).data(String::from_utf8_lossy(&piece));
            return Ok(Some((event, Some(after))));
        }
        if status == RunStatus::Finished {
            return Ok(Some((Event::default().event("end").json_data(runs::view(&app, run).await?)?, None)));
        }
        tokio::time::sleep(if status == RunStatus::Waiting { POLL_INTERVAL_WHILE_WAITING } else { POLL_INTERVAL })
            .await;
    }
}
