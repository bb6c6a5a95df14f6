//! A double of GitHub Enterprise Server on loopback, with one repository, `acme/app`, that real git serves.
//!
//! When it is dropped, every request and answer is validated against GitHub's description of its API.

pub mod description;
mod routes;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

use super::{Project, server::Server, sign};

pub const TOKEN: &str = "made-up-github-token";
const SECRET: &str = "made-up-webhook-secret";
/// The size of a page. It is smaller than Rondo asks for, so that every list has pages.
const PAGE: usize = 2;

pub struct GitHub {
    pub url: String,
    pub repo: String,
    /// The repository itself.
    pub project: Project,
    state: Arc<Mutex<GitHubState>>,
    _runtime: Runtime,
}

#[derive(Default)]
pub struct GitHubState {
    url: String,
    git: PathBuf,
    /// The items that each route lists, by its path after the repository's.
    pub lists: HashMap<String, Vec<Value>>,
    /// The faults of requests, by a line such as `POST /pulls`, or `*` for all. A fault lasts until it is removed.
    pub faults: HashMap<&'static str, Fault>,
    pub exchanges: Vec<Value>,
    pub token_life: SignedDuration,
    pub app_key: Vec<u8>,
    pub minted: Vec<(String, Timestamp)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Status(u16),
    RateLimited(u32),
    /// The request is carried out, and the connection dropped. This one happens once.
    AnswerLost,
}

#[expect(clippy::disallowed_methods, reason = "the double has a clock of its own")]
pub fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap()
}

impl GitHub {
    pub fn start() -> Self {
        description::load();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let project = Project::new();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = GitHubState {
            url: url.clone(),
            git: project.path("repo/.git"),
            token_life: SignedDuration::from_hours(1),
            ..GitHubState::default()
        };
        let state = Arc::new(Mutex::new(state));
        runtime.spawn(axum::serve(listener, Router::new().fallback(handle).with_state(state.clone())).into_future());
        Self { repo: format!("{url}/acme/app"), url, project, state, _runtime: runtime }
    }

    pub fn state(&self) -> MutexGuard<'_, GitHubState> {
        self.state.lock().unwrap()
    }

    /// Starts a server whose connection, `github`, takes webhooks, and has a token unless `keys` name an App.
    pub fn serve(&self, project: Project, mut keys: Value) -> Server {
        keys["type"] = "github".into();
        keys["url"] = self.url.clone().into();
        keys["secret"] = SECRET.into();
        if keys["app_id"].is_null() {
            keys["token"] = TOKEN.into();
        }
        let server = Server::start(project, &["--capacity", "5"]);
        server.ok("PUT /v1/connections/github", keys);
        assert_eq!(server.ok("POST /v1/connections/github/test", json!({})), json!({"works": true, "error": null}));
        server
    }

    /// Sends a webhook as if it came from this repository.
    pub fn deliver(&self, server: &Server, kind: &str, id: &str, payload: &Value) -> Value {
        let mut payload = payload.clone();
        payload["repository"]["full_name"] = "Acme/App".into();
        let body = payload.to_string();
        let request = server
            .request("POST /hooks/1/connections/github")
            .header("x-github-event", kind)
            .header("x-github-delivery", id);
        let (status, event) =
            server.answer(request.header("x-hub-signature-256", format!("sha256={}", sign(SECRET, &body))).body(body));
        assert_eq!(status, 200, "{event}");
        event
    }

    pub fn add(&self, route: &str, item: Value) {
        self.state().lists.entry(route.to_owned()).or_default().push(item);
    }

    pub fn list(&self, route: &str) -> Vec<Value> {
        self.state().lists.get(route).cloned().unwrap_or_default()
    }

    /// Gives the statuses with which a line such as `GET /issues` has been answered.
    pub fn statuses(&self, line: &str) -> Vec<u64> {
        let state = self.state();
        state.exchanges.iter().filter(|it| it["line"] == line).map(|it| it["status"].as_u64().unwrap()).collect()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let exchanges = self.state().exchanges.clone();
            assert_eq!(description::faults(&exchanges), "");
        }
    }
}

async fn handle(
    State(state): State<Arc<Mutex<GitHubState>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut state = state.lock().unwrap();
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let method = method.as_str();
    let query = uri.query().unwrap_or_default();
    if let Some(path) = uri.path().strip_prefix("/acme/app.git") {
        let login = BASE64_STANDARD.decode(header("authorization").trim_start_matches("Basic ")).unwrap_or_default();
        return match state.faults.get("*") {
            Some(Fault::Status(status)) => StatusCode::from_u16(*status).unwrap().into_response(),
            _ if state.accepts_token(String::from_utf8(login).unwrap().trim_start_matches("x-access-token:")) => {
                state.serve_git([method, path, query, header("content-type"), header("content-encoding")], &body)
            }
            _ => StatusCode::UNAUTHORIZED.into_response(),
        };
    }
    if uri.path() == "/logs/job" {
        assert_eq!(header("authorization"), "");
        return "compiling\nassertion failed in widget.rs\n##[error]Exit code 1\ncleaning up\n".into_response();
    }

    if uri.path() == "/api/graphql" {
        assert!(state.accepts_token(header("authorization").trim_start_matches("Bearer ")));
        return Json(state.convert_to_draft(&serde_json::from_slice(&body).unwrap())).into_response();
    }

    let path = uri.path().strip_prefix("/api/v3").unwrap();
    let template = description::template(method, path).unwrap_or_else(|| panic!("GitHub has no {method} {path}"));
    let line = format!("{method} {}", path.trim_start_matches("/repos/acme/app"));
    let body = serde_json::from_slice(&body).unwrap_or_default();
    assert!(header("user-agent").starts_with("rondo/") && header("x-github-api-version") == "2022-11-28");
    let fault = state.faults.get(line.as_str()).or(state.faults.get("*")).copied();
    let (status, answer) = match fault {
        Some(Fault::Status(status)) => {
            (status, json!({"message": "Validation Failed", "errors": [{"message": "made-up fault"}]}))
        }
        Some(Fault::RateLimited(_)) => (403, json!({"message": "API rate limit exceeded"})),
        Some(Fault::AnswerLost) | None => {
            state.answer(&line, query, &body, header("authorization").trim_start_matches("Bearer "))
        }
    };
    let (answer, next) = page(answer, query);
    let answer = if status < 300 { description::complete(&template, method, status, &answer) } else { answer };

    let mut hasher = DefaultHasher::new();
    (answer.to_string(), &next).hash(&mut hasher);
    let tag = format!("W/\"{}\"", hasher.finish());
    let status = if status == 200 && header("if-none-match") == tag { 304 } else { status };
    let judged = Some(&answer).filter(|_| status < 300);
    state.exchanges.push(
        json!({"line": line, "template": template, "query": query, "body": body, "status": status, "answer": judged}),
    );

    let mut response = Response::builder().status(status).header("etag", tag);
    match (fault, next) {
        (Some(Fault::AnswerLost), _) => {
            state.faults.remove(line.as_str());
            return Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>(io::Error::other("lost"))]))
                .into_response();
        }
        (Some(Fault::RateLimited(seconds)), _) => {
            response = response
                .header("x-ratelimit-remaining", 0)
                .header("x-ratelimit-reset", now().as_second() + i64::from(seconds));
        }
        (_, Some(next)) => {
            response =
                response.header("link", format!("<{}/api/v3/repositories/1/list?{next}>; rel=\"next\"", state.url))
        }
        _ if status == 302 => response = response.header("location", format!("{}/logs/job", state.url)),
        _ => {}
    }
    response.body(if status == 304 { Body::empty() } else { Json(answer).into_response().into_body() }).unwrap()
}

/// Gives one page of a list, and the query for the next.
fn page(answer: Value, query: &str) -> (Value, Option<String>) {
    let (Value::Array(items), true) = (&answer, query.contains("per_page")) else { return (answer, None) };
    let (rest, number) =
        query.split_once("&page=").map_or((query, 1), |(rest, number)| (rest, number.parse().unwrap()));
    let next = (items.len() > number * PAGE).then(|| format!("{rest}&page={}", number + 1));
    (items.iter().skip((number - 1) * PAGE).take(PAGE).cloned().collect(), next)
}

impl GitHubState {
    fn accepts_token(&self, token: &str) -> bool {
        token == TOKEN || self.minted.iter().any(|(minted, expires_at)| minted == token && now() < *expires_at)
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.git);
        git
    }

    fn serve_git(&self, request: [&str; 5], body: &[u8]) -> Response {
        let names = ["REQUEST_METHOD", "PATH_INFO", "QUERY_STRING", "CONTENT_TYPE", "HTTP_CONTENT_ENCODING"];
        let mut git = self.git();
        git.arg("http-backend").envs(names.into_iter().zip(request)).env("GIT_PROJECT_ROOT", &self.git);
        git.env("GIT_HTTP_EXPORT_ALL", "1").env("REMOTE_USER", "rondo");
        let mut backend = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        backend.stdin.take().unwrap().write_all(body).unwrap();
        let printed = backend.wait_with_output().unwrap().stdout;
        let (head, body) = printed.split_at(printed.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let kind = str::from_utf8(head).unwrap().lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap();
        ([("content-type", kind.to_owned())], body.to_vec()).into_response()
    }
}
