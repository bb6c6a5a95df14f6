//! A model provider on loopback, which answers as the test says and remembers what it was asked.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// The path with its query, and the body as it was sent.
    pub raw: (Uri, Bytes),
}

pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _runtime: Runtime,
}

impl Model {
    pub fn new(answer: impl Fn(&Request) -> Response + Clone + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let log = requests.clone();
        let handle = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let json = serde_json::from_slice(&body).unwrap_or_default();
            let request = Request { path: uri.path().into(), headers, body: json, raw: (uri, body) };
            log.lock().unwrap().push(request.clone());
            answer(&request)
        };
        runtime.spawn(
            axum::serve(listener, Router::new().fallback(handle).layer(DefaultBodyLimit::disable())).into_future(),
        );
        Self { url, requests, _runtime: runtime }
    }

    /// Answers Messages requests with the given input tokens and all the output that they allow. It has no counting
    /// route.
    pub fn using(input_tokens: u64) -> Self {
        Self::new(move |request| match request.is_token_count() {
            true => StatusCode::NOT_FOUND.into_response(),
            false => message(input_tokens, request.body["max_tokens"].as_u64().unwrap()),
        })
    }

    /// Begins each reply, and never sends any of it. It has no counting route.
    pub fn silent() -> Self {
        Self::new(|request| match request.is_token_count() {
            true => StatusCode::NOT_FOUND.into_response(),
            false => endless_silence(),
        })
    }

    pub fn port(&self) -> &str {
        self.url.rsplit(':').next().unwrap()
    }

    pub fn count(&self, is_wanted: impl Fn(&Request) -> bool) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| is_wanted(request)).count()
    }

    /// Gives the requests so far, less those to a counting route.
    pub fn calls(&self) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| !request.is_token_count()).cloned().collect()
    }
}

impl Request {
    pub fn is_token_count(&self) -> bool {
        self.path.ends_with("_tokens") || self.path.contains("/count-tokens:")
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn key(&self) -> &str {
        let key = self.headers.get("x-api-key").or(self.headers.get("authorization"));
        key.map_or("", |key| key.to_str().unwrap().trim_start_matches("Bearer "))
    }
}

pub fn message(input_tokens: u64, output_tokens: u64) -> Response {
    Json(json!({"type": "message", "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens}}))
        .into_response()
}

pub fn event(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or("chunk"))
}

pub fn events(events: &[Value]) -> Response {
    ([("content-type", "text/event-stream")], events.iter().map(event).collect::<String>()).into_response()
}

pub fn error(status: u16, error: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"type": "error", "error": error}))).into_response()
}

/// Gives a shell line that posts to one of the gateway's routes, and prints the reply and then its status.
pub fn post(route: &str, body: &Value) -> String {
    format!(
        r#"curl -sN -w ' %{{http_code}}\n' -H "x-api-key: $ANTHROPIC_API_KEY" -d '{body}' "$ANTHROPIC_BASE_URL{route}""#
    )
}

/// Gives a shell line that asks `model` for up to `output` tokens, with a request of a little over `size` bytes.
pub fn ask(model: &str, size: usize, output: u64) -> String {
    let messages = json!([{"role": "user", "content": "PADDING"}]);
    let line = post("/v1/messages", &json!({"model": model, "max_tokens": output, "messages": messages}));
    line.replace("PADDING", &format!(r#"'"$(printf %{size}s)"'"#))
}

/// Gives a reply that begins, and whose body never comes.
pub fn endless_silence() -> Response {
    Body::from_stream(stream::pending::<io::Result<String>>()).into_response()
}
