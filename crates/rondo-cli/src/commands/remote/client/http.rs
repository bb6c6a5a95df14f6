//! Sends requests to a server. On the server's own machine, its address and the admin's key come from the data folder.

use std::{env, fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder, Response};
use rondo_api::{ErrorBody, PROJECT_HEADER, PageQuery};
use rondo_app::SERVER_LOCK;
use rondo_core::{definition::Remote, ids::ProjectId, problem::Problem};
use rondo_gateway::mcp::Connection;
use rondo_sandbox::lock;
use serde::Serialize;
use serde_json::{Map, Value};
use url::Url;

use super::answer::Answer;
use crate::commands::serve::{KEY_FILE, URL_FILE};

/// The query for the largest page that the server gives.
pub(crate) const FULL_PAGE: PageQuery = PageQuery { limit: Some(100), starting_after: None };

const CHECK_THE_ADDRESS: &str = "check that RONDO_URL is the address of a running `rondo serve`";
const AS_THE_SERVERS_USER: &str = "run the command as the server's user, or set RONDO_URL and RONDO_KEY";

/// A server, and the key to call it with. Every `path` that a method takes is below `/v1`.
pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
    key: String,
    /// The project to act in, if one is named. Otherwise it is the key's own.
    pub(crate) project: Option<ProjectId>,
    pub(crate) is_on_this_machine: bool,
}

/// The server's own account of why it did not do something.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
struct Refusal(ErrorBody);

impl Client {
    pub(crate) fn new(data: &Path) -> Result<Self> {
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let key = env::var("RONDO_KEY");
        let Ok(url) = env::var("RONDO_URL") else {
            let url = local_url(data)?;
            let file = data.join(KEY_FILE);
            let key = key.or_else(|_| fs::read_to_string(&file)).map_err(|error| {
                let message = format!("cannot read the admin's key in {}: {error}", file.display());
                Problem::new(message, "set RONDO_KEY to a key of this server")
            })?;
            return Ok(Self::with(http.no_proxy().tls_certs_only([]).build()?, &url, &key, true));
        };
        if !Url::parse(url.trim()).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            bail!(Problem::new("RONDO_URL is not a web address", "begin it with https:// or http://, or unset it"));
        }
        // The admin's key is never sent to an address that came from elsewhere.
        let key = key.map_err(|_| {
            let remedy =
                "set RONDO_KEY to a key from `rondo keys add NAME`, or unset RONDO_URL on the server's machine";
            Problem::new("RONDO_URL is set, and RONDO_KEY is not", remedy)
        })?;
        Ok(Self::with(http.build()?, &url, &key, false))
    }

    fn with(http: reqwest::Client, url: &str, key: &str, is_on_this_machine: bool) -> Self {
        let url = url.trim().trim_end_matches('/').to_owned();
        Self { http, url, key: key.trim().to_owned(), project: None, is_on_this_machine }
    }

    pub(crate) fn in_project(self, project: Option<ProjectId>) -> Self {
        Self { project, ..self }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/v1{path}", self.url)).bearer_auth(&self.key);
        match self.project {
            Some(project) => request.header(PROJECT_HEADER, project.to_string()),
            None => request,
        }
    }

    /// Starts a request to a URL that the server has signed, which needs no key.
    pub(crate) fn signed(&self, method: Method, url: &str) -> RequestBuilder {
        self.http.request(method, url)
    }

    pub(crate) async fn mcp(&self) -> Result<Connection> {
        let mut headers = vec![("x-api-key".to_owned(), self.key.clone())];
        headers.extend(self.project.map(|project| (PROJECT_HEADER.to_owned(), project.to_string())));
        let remote = Remote { url: format!("{}/mcp", self.url).parse()?, headers, tools: vec!["*".into()] };
        let connected = Connection::through(self.http.clone(), remote).await;
        if connected.is_err() {
            // A failed handshake does not pass on why the server refuses the key or project, and a plain request does.
            self.get::<Value>("/repositories").await?;
        }
        connected.context("cannot connect to the server's /mcp")
    }

    pub(crate) async fn get<T>(&self, path: &str) -> Result<Answer<T>> {
        fetch(self.request(Method::GET, path)).await
    }

    pub(crate) async fn get_with<T>(&self, path: &str, query: &impl Serialize) -> Result<Answer<T>> {
        fetch(self.request(Method::GET, path).query(query)).await
    }

    /// Sends a request with a JSON body.
    pub(crate) async fn call<T>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<Answer<T>> {
        fetch(self.request(method, path).json(body)).await
    }

    /// Sends a request whose method and path say everything.
    pub(crate) async fn call_bare<T>(&self, method: Method, path: &str) -> Result<Answer<T>> {
        self.call(method, path, &Map::new()).await
    }

    /// Sends a request that has a query and no body.
    pub(crate) async fn call_with<T>(&self, method: Method, path: &str, query: &impl Serialize) -> Result<Answer<T>> {
        fetch(self.request(method, path).query(query).json(&Map::new())).await
    }

    pub(crate) async fn post_bytes<T>(&self, path: &str, bytes: Vec<u8>) -> Result<Answer<T>> {
        fetch(self.request(Method::POST, path).body(bytes)).await
    }

    /// Gives the items of every page of the list at `/{plural}`.
    pub(crate) async fn all<Item>(&self, plural: &str) -> Result<Vec<Answer<Item>>> {
        self.all_where(plural, &Map::new()).await
    }

    /// Gives the items of every page of the list at `/{plural}` that pass a filter.
    pub(crate) async fn all_where<Item>(&self, plural: &str, filter: &impl Serialize) -> Result<Vec<Answer<Item>>> {
        let mut items: Vec<Answer<Item>> = Vec::new();
        loop {
            let mut request = self.request(Method::GET, &format!("/{plural}")).query(&FULL_PAGE).query(filter);
            if let Some(last) = items.last() {
                // `PageQuery` takes only UUIDs, and the ids of agents, objects and secrets have a prefix.
                request = request.query(&[("starting_after", last.id()?)]);
            }
            let page = fetch::<Value>(request).await?;
            items.extend(page.items(plural)?);
            if !page.has_more()? {
                return Ok(items);
            }
        }
    }
}

/// Gives the address of the server that is using the data folder.
fn local_url(data: &Path) -> Result<String, Problem> {
    let url = fs::read_to_string(data.join(URL_FILE));
    if url.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        let message = format!("this user may not read the data folder {}", data.display());
        return Err(Problem::new(message, AS_THE_SERVERS_USER));
    }
    // The file outlives a crash, after which the address may be another program's.
    let is_serving = lock::try_acquire(&data.join(SERVER_LOCK)).is_ok_and(|lock| lock.is_none());
    url.ok().filter(|_| is_serving).ok_or_else(|| {
        let message = format!("no server is using {}", data.display());
        Problem::new(message, "start `rondo serve`, or set RONDO_URL and RONDO_KEY")
    })
}

async fn fetch<T>(request: RequestBuilder) -> Result<Answer<T>> {
    let response = send(request).await?;
    let route = response.url().path().to_owned();
    let bytes = response.bytes().await.map_err(cannot_reach)?;
    let json = serde_json::from_slice(&bytes)
        .map_err(|_| Problem::new(format!("the answer to {route} is not JSON"), CHECK_THE_ADDRESS))?;
    Ok(Answer::new(&route, json))
}

/// Describes a request that got no answer by its deepest cause, since the outer ones only say that it failed.
fn cannot_reach(error: reqwest::Error) -> Problem {
    let place = error.url().map(|url| format!(" at {}", url.origin().ascii_serialization())).unwrap_or_default();
    let cause = anyhow::Error::from(error).root_cause().to_string();
    let remedy = match cause.contains("certificate") {
        true => "use the host name that its certificate has, and name a private authority's file in SSL_CERT_FILE",
        false => "check that `rondo serve` is running, and that RONDO_URL has its scheme, host and port",
    };
    Problem::new(format!("cannot reach the server{place}: {cause}"), remedy)
}

/// Sends a request, and turns every status but a success into an error.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(cannot_reach)?;
    if response.status().is_success() {
        return Ok(response);
    }
    // What answers without Rondo's error body is another program, such as a proxy.
    let remedy = match response.status().is_redirection() {
        true => "Rondo follows no redirect, so set RONDO_URL to the final address, which may begin with https://",
        false => CHECK_THE_ADDRESS,
    };
    let fallback = Problem::new(format!("{} answered {}", response.url(), response.status()), remedy);
    match response.json().await {
        Ok(body) => bail!(Refusal(body)),
        Err(_) => bail!(fallback),
    }
}

/// Gives the server's account, if the error is its refusal.
pub(crate) fn refusal_of(error: &anyhow::Error) -> Option<&ErrorBody> {
    error.downcast_ref::<Refusal>().map(|refusal| &refusal.0)
}

/// Gives the problems that the server found with the keys that it was sent.
pub(crate) fn problems_of<T>(result: &Result<T>) -> Vec<Problem> {
    let refusal = result.as_ref().err().and_then(anyhow::Error::downcast_ref);
    refusal.map(|Refusal(body)| body.problems.clone()).unwrap_or_default()
}

pub(crate) fn is_unauthorized(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refusal(body)| body.code == "unauthorized")
}

pub(crate) fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refusal(body)| body.code == "conflict")
}

pub(crate) fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refusal(body)| body.code == "not_found")
}
