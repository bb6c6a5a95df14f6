//! Requests that can be sent again under their idempotency key, as a careful client does after a 503 or no answer.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use serde_json::{Value, json};

use super::{Campaign, Site};
use crate::support::server::Api;

/// A stop may take a minute, and must first wait for the locks of a frozen process.
const LONGEST_ANSWER: Duration = Duration::from_secs(90);
/// A server that has been frozen may take the pause for the client's, and answer 408.
const STATUSES_TO_REPEAT: [u16; 2] = [408, 503];

/// The status and the body of an answer, or else why the request must be sent again.
pub(super) type Answer = Result<(u16, Value), String>;

#[derive(Clone)]
pub(super) struct Request {
    /// The method and the path, as in `GET /v1/loops`.
    pub(super) line: String,
    pub(super) body: Value,
    idempotency_key: String,
}

impl Request {
    pub(super) fn new(line: impl Into<String>, body: Value) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self { line: line.into(), body, idempotency_key: format!("soak-{}", COUNT.fetch_add(1, Ordering::Relaxed)) }
    }

    pub(super) fn get(path: &str) -> Self {
        Self::new(format!("GET {path}"), json!({}))
    }

    pub(super) fn send_once(&self, api: &Api) -> Answer {
        let request = api.request(&self.line).bearer_auth(&api.key).timeout(LONGEST_ANSWER);
        let request = request.header("idempotency-key", &self.idempotency_key).json(&self.body);
        let exchange = async {
            let response = request.send().await?;
            let status = response.status().as_u16();
            Ok::<(u16, String), reqwest::Error>((status, response.text().await?))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (status, body) = runtime.block_on(exchange).map_err(|error| format!("{error:?}"))?;
        if STATUSES_TO_REPEAT.contains(&status) {
            return Err(format!("{status}: {body}"));
        }
        Ok((status, serde_json::from_str(&body).unwrap_or(Value::String(body))))
    }
}

impl<S: Site> Campaign<S> {
    /// Sends a request until it is answered. Only during a fault may that take more than one try.
    pub(super) fn send(&self, request: &Request) -> (u16, Value) {
        let api = self.site.api();
        let what = format!("{} is answered", request.line);
        let is_final = |answer: &Answer| answer.is_ok() || !self.is_disturbed;
        let answer = api.patience.wait_until(&what, || request.send_once(api), is_final);
        answer.unwrap_or_else(|cause| panic!("{} failed with no fault under way: {cause}", request.line))
    }

    #[track_caller]
    pub(super) fn ok(&self, request: &Request) -> Value {
        let (status, body) = self.send(request);
        assert!(status < 300, "{} gave {status}: {body}", request.line);
        body
    }

    #[track_caller]
    pub(super) fn get(&self, path: &str) -> Value {
        self.ok(&Request::get(path))
    }
}
