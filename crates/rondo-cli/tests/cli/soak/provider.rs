//! The campaign's model double. It stalls or cuts some of its replies, and counts the calls of each loop.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::holders::Holders;
use crate::support::model::{Model, Request, event, message};

/// The tokens that each call really uses, whatever becomes of its reply.
pub(super) const TOKENS_A_CALL: u64 = 109;

pub(super) struct Provider {
    pub(super) model: Model,
    state: Arc<State>,
}

struct State {
    rng: Mutex<Rng>,
    /// The number of calls to each model. Searching the double's log at every stop would slow a long campaign.
    calls: Mutex<HashMap<String, usize>>,
    holders: Mutex<Holders>,
}

impl Provider {
    pub(super) fn start(seed: u64) -> Self {
        let rng = Mutex::new(Rng::with_seed(seed));
        let state = Arc::new(State { rng, calls: Mutex::default(), holders: Mutex::default() });
        let shared = state.clone();
        Self { model: Model::new(move |request| shared.answer(request)), state }
    }

    pub(super) fn calls_to(&self, model: &str) -> usize {
        self.state.calls.lock().unwrap().get(model).copied().unwrap_or(0)
    }

    pub(super) fn holders(&self) -> MutexGuard<'_, Holders> {
        self.state.holders.lock().unwrap()
    }
}

impl State {
    fn answer(&self, request: &Request) -> Response {
        if request.is_token_count() {
            return StatusCode::NOT_FOUND.into_response();
        }
        let model = request.body["model"].as_str().unwrap_or_default();
        *self.calls.lock().unwrap().entry(model.to_owned()).or_default() += 1;
        if let Some(reply) = self.holders.lock().unwrap().answer(request) {
            return reply;
        }
        let start = event(&json!({"type": "message_start", "message": {"usage": {"input_tokens": 100}}}));
        let start = stream::iter([Ok::<String, io::Error>(start)]);
        let choice = self.rng.lock().unwrap().u8(..8);
        let body = match choice {
            0 => Body::from_stream(start.chain(stream::pending())),
            1 => Body::from_stream(start.chain(stream::iter([Err(io::Error::other("cut"))]))),
            _ => return message(100, TOKENS_A_CALL - 100),
        };
        ([("content-type", "text/event-stream")], body).into_response()
    }
}
