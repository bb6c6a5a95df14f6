//! Sends requests straight to the router.

use std::{net::TcpListener, num::NonZeroU32};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{HeaderMap, Request},
};
use rondo_app::Repo;
use rondo_core::ids::RunId;
use rondo_testkit::TestApp;
use serde_json::{Value, json};
use tower::ServiceExt;

/// The address that the server takes for its own, from each request's `Host`. Nothing connects to it.
pub(crate) const ORIGIN: &str = "http://rondo.test";
const AMPLE_RATE: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

/// The server as the holder of one key sees it.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) app: TestApp,
    pub(crate) key: String,
    router: Router,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    /// The body as JSON, or else as text.
    pub(crate) body: Value,
}

/// A port of the test's own, for the address of a connection that is never used.
pub(crate) struct IdlePort {
    pub(crate) url: String,
    _listener: TcpListener,
}

/// Serves an application with every adapter and eight slots, and gives its admin's client.
pub(crate) async fn server(app: TestApp) -> Client {
    serve(app, AMPLE_RATE, Vec::new()).await
}

/// Does what [`server`] does, as `rondo serve --rate` would.
pub(crate) async fn server_with_rate(app: TestApp, rate: NonZeroU32) -> Client {
    serve(app, rate, Vec::new()).await
}

/// Does what [`server`] does, as `rondo serve --allow-repo` would.
pub(crate) async fn server_allowing(app: TestApp, repo: Repo) -> Client {
    serve(app, AMPLE_RATE, vec![repo]).await
}

async fn serve(app: TestApp, rate: NonZeroU32, repos: Vec<Repo>) -> Client {
    let reopened = app.reopen_with(|options| {
        options.adapters = rondo_compat::ADAPTERS;
        options.allowed.repos = repos;
        options.settings.capacity = 8;
    });
    let app = reopened.await;
    let router = rondo_server::router(app.app.clone(), rate, None);
    Client { key: app.admin_token.clone(), app, router, headers: Vec::new() }
}

/// Gives the values at some paths such as `data.0.id`, which are parted by spaces. A missing one is null.
pub(crate) fn pick(value: &Value, paths: &str) -> Value {
    paths.split(' ').map(|path| value.pointer(&format!("/{}", path.replace('.', "/"))).cloned()).collect()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub(crate) fn run_id(id: &Value) -> RunId {
    text(id).parse().unwrap()
}

/// Gives the path and the query of one of the server's own links.
#[track_caller]
pub(crate) fn path_of(link: &Value) -> &str {
    text(link).strip_prefix(ORIGIN).unwrap_or_else(|| panic!("{link} leads elsewhere"))
}

pub(crate) fn merged(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

impl IdlePort {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { url: format!("http://{}", listener.local_addr().unwrap()), _listener: listener }
    }
}

impl Client {
    /// An empty key sends no `Authorization`.
    pub(crate) fn with_key(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }

    pub(crate) fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(earlier, _)| *earlier != name);
        client.headers.push((name, value.to_owned()));
        client
    }

    /// Makes a key through the API, for a new user or else for a service, and gives its client.
    pub(crate) async fn new_key(&self, user: Option<&str>, scopes: Value) -> Self {
        let user_id = match user {
            Some(name) => self.ok("POST /v1/users", json!({"name": name})).await["id"].take(),
            None => Value::Null,
        };
        let made = self.ok("POST /v1/keys", json!({"name": "test", "user_id": user_id, "scopes": scopes})).await;
        self.with_key(text(&made["key"]))
    }

    pub(crate) async fn member(&self, name: &str) -> Self {
        self.new_key(Some(name), json!(["read", "write", "fire"])).await
    }

    /// Takes a line such as `GET /v1/loops`.
    pub(crate) async fn send(&self, line: &str, body: &str) -> Reply {
        let (method, path) = line.split_once(' ').unwrap();
        let host = ORIGIN.trim_start_matches("http://");
        let mut request = Request::builder().method(method).uri(path).header("host", host);
        if !body.is_empty() {
            request = request.header("content-length", body.len());
        }
        if !self.key.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.key));
        }
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let request = request.body(Body::from(body.to_owned())).unwrap();
        let (head, body) = self.router.clone().oneshot(request).await.unwrap().into_parts();
        let bytes = to_bytes(body, usize::MAX).await.unwrap();
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub(crate) async fn call(&self, line: &str, body: Value) -> Reply {
        self.with_header("content-type", "application/json").send(line, &body.to_string()).await
    }

    /// Gives the status of a request whose body is an empty object.
    pub(crate) async fn status(&self, line: &str) -> u16 {
        self.call(line, json!({})).await.status
    }

    /// Gives the body of a request that must succeed.
    pub(crate) async fn ok(&self, line: &str, body: Value) -> Value {
        let Reply { status, body, .. } = self.call(line, body).await;
        assert!(status < 300, "{line} gave {status}: {body}");
        body
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), json!({})).await
    }

    /// Makes a loop through Rondo's own API, and gives its path. It runs `true` unless the keys say otherwise.
    pub(crate) async fn create_loop(&self, name: &str, keys: Value) -> String {
        let made = self.ok("POST /v1/loops", merged(json!({"name": name, "command": "true"}), keys)).await;
        format!("/v1/loops/{}", text(&made["id"]))
    }

    /// Fires the loop at a path of Rondo's own API, and gives the run.
    pub(crate) async fn fire(&self, loop_path: &str) -> RunId {
        run_id(&self.ok(&format!("POST {loop_path}/fires"), json!({})).await["run_id"])
    }
}
