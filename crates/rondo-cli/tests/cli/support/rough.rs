//! The scripted model behind a provider that misbehaves as real ones do, and that keeps its own bill.
//!
//! It has no counting route, counts a token for every four bytes, and puts one fault before each good reply.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{
    model::{Model, Request, error, event, events},
    script::{messages, responses},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Overloaded,
    OverloadedInStream,
    RateLimited,
    RateLimitedInStream,
    ServerError,
    ProxyTimeout,
    CutAfterStart,
}

pub const ALL_FAULTS: [Fault; 7] = [
    Fault::Overloaded,
    Fault::OverloadedInStream,
    Fault::RateLimited,
    Fault::RateLimitedInStream,
    Fault::ServerError,
    Fault::ProxyTimeout,
    Fault::CutAfterStart,
];

pub struct RoughProvider {
    pub model: Model,
    pub log: Arc<Mutex<Log>>,
}

#[derive(Default)]
pub struct Log {
    /// The faults that are still to come, in an order that the seed decides.
    pub faults_left: Vec<Fault>,
    /// The fresh input, cached input and output of all the usage that it has reported for work that it did.
    pub reported: [u64; 3],
    was_faulty: bool,
}

impl RoughProvider {
    pub fn new(seed: u64, faults: &[Fault]) -> Self {
        let mut faults_left = faults.to_vec();
        fastrand::Rng::with_seed(seed).shuffle(&mut faults_left);
        let log = Arc::new(Mutex::new(Log { faults_left, ..Log::default() }));
        let shared = log.clone();
        Self { model: Model::new(move |request| shared.lock().unwrap().answer(request)), log }
    }
}

impl Log {
    fn answer(&mut self, request: &Request) -> Response {
        if request.is_token_count() {
            return StatusCode::NOT_FOUND.into_response();
        }
        let input = request.raw.1.len() as u64 / 4;
        let is_claude = request.path == "/v1/messages";
        let reply = if is_claude { messages(request, input) } else { responses(request, input) };
        // Claude Code asks for a whole reply after a stream that has failed.
        let is_streamed = request.body["stream"] == true;
        let fault = self.faults_left.pop_if(|_| !self.was_faulty && is_streamed);
        self.was_faulty = fault.is_some();
        let refusal = |claude_type: &str, openai_code: &str| match is_claude {
            true => json!({"type": claude_type, "message": "Try again."}),
            false => json!({"code": openai_code, "message": "Please try again in 0.2s."}),
        };
        let busy = refusal("overloaded_error", "server_is_overloaded");
        let limited = refusal("rate_limit_error", "rate_limit_exceeded");
        let in_stream = |error: Value| match is_claude {
            true => events(&[reply[0].clone(), json!({"type": "error", "error": error})]),
            false => events(&[reply[0].clone(), json!({"type": "response.failed", "response": {"error": error}})]),
        };
        match fault {
            Some(Fault::Overloaded) => error(if is_claude { 529 } else { 503 }, busy),
            Some(Fault::OverloadedInStream) => in_stream(busy),
            Some(Fault::RateLimited) => ([("retry-after", "1")], error(429, limited)).into_response(),
            Some(Fault::RateLimitedInStream) => in_stream(limited),
            Some(Fault::ServerError) => error(500, refusal("api_error", "server_error")),
            Some(Fault::ProxyTimeout) => StatusCode::GATEWAY_TIMEOUT.into_response(),
            Some(Fault::CutAfterStart) => {
                // Only Anthropic's first event has usage.
                if is_claude {
                    self.report([input, 50, 1]);
                }
                cut_after(&reply[0])
            }
            None => {
                self.report([input, 50, 20]);
                if is_streamed { events(&reply) } else { axum::Json(whole_message(&reply)).into_response() }
            }
        }
    }

    fn report(&mut self, usage: [u64; 3]) {
        self.reported = std::array::from_fn(|index| self.reported[index] + usage[index]);
    }
}

pub fn cut_after(first: &Value) -> Response {
    // The server must get a turn to send the event, or the cut would take it along.
    let cut = stream::once(tokio::task::yield_now()).map(|()| Err(io::Error::other("cut")));
    let body = Body::from_stream(stream::iter([Ok(event(first))]).chain(cut));
    ([("content-type", "text/event-stream")], body).into_response()
}

fn whole_message(events: &[Value]) -> Value {
    let mut message = events[0]["message"].clone();
    let end = &events[events.len() - 2];
    let block = |events: &[Value]| {
        let mut block = events[0]["content_block"].clone();
        let delta = &events[1]["delta"];
        match delta["partial_json"].as_str() {
            Some(input) => block["input"] = input.parse().unwrap(),
            None => block["text"] = delta["text"].clone(),
        }
        block
    };
    message["content"] = events[1..events.len() - 2].chunks(3).map(block).collect();
    message["stop_reason"] = end["delta"]["stop_reason"].clone();
    message["usage"]["output_tokens"] = end["usage"]["output_tokens"].clone();
    message
}
