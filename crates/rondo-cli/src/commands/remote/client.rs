//! Calls a server's API. On the server's own machine, its address and the admin's key come from the data folder.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder, Response};
use rondo_app::SERVER_LOCK;
use rondo_core::{
    definition::Remote,
    ids::{LoopId, RunId},
    problem::Problem,
};
use rondo_gateway::mcp::Connection;
use rondo_sandbox::lock;
use serde_json::{Value, json};

use crate::commands::serve::{KEY_FILE, URL_FILE};

pub(super) struct Client {
    http: reqwest::Client,
    url: String,
    key: String,
    pub(super) is_on_this_machine: bool,
}

/// The server's own account of why it did not do something.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0["message"].as_str().unwrap_or("the server refused"))]
struct Refused(Value);

impl Client {
    pub(super) fn new(data: &Path) -> Result<Self> {
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let (url, key) = match (env::var("RONDO_URL"), env::var("RONDO_KEY")) {
            (Ok(url), Ok(key)) => (url, key),
            // The admin's key is never sent to an address that came from elsewhere.
            (Ok(_), Err(_)) => bail!(Problem::new("RONDO_URL is set, and RONDO_KEY is not", "set both")),
            (Err(_), key) => {
                // After a crash the address may be another program's.
                let is_serving = lock::try_acquire(&data.join(SERVER_LOCK)).is_ok_and(|lock| lock.is_none());
                let url = fs::read_to_string(data.join(URL_FILE)).ok().filter(|_| is_serving).ok_or_else(|| {
                    Problem::new(
                        format!("no server is using {}", data.display()),
                        "start `rondo serve`, or set RONDO_URL and RONDO_KEY",
                    )
                })?;
                http = http.no_proxy().tls_certs_only([]);
                (url, key.or_else(|_| fs::read_to_string(data.join(KEY_FILE))).context("cannot read the admin's key")?)
            }
        };
        Ok(Self {
            http: http.build()?,
            url: url.trim().trim_end_matches('/').to_owned(),
            key: key.trim().to_owned(),
            is_on_this_machine: env::var("RONDO_URL").is_err(),
        })
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/v1{path}", self.url)).bearer_auth(&self.key)
    }

    pub(super) async fn mcp(&self) -> Result<Connection> {
        let headers = vec![("x-api-key".into(), self.key.clone())];
        let remote = Remote { url: format!("{}/mcp", self.url).parse()?, headers, tools: vec!["*".into()] };
        Connection::through(self.http.clone(), remote).await.context("cannot reach the server, or it refuses the key")
    }

    /// A request to a URL that the server has signed, which needs no key.
    pub(super) fn signed(&self, method: Method, url: &Value) -> RequestBuilder {
        self.http.request(method, url.as_str().unwrap_or_default())
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        Ok(send(self.request(Method::GET, path)).await?.json().await?)
    }

    pub(super) async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        Ok(send(self.request(method, path).json(&body)).await?.json().await?)
    }

    /// The first page of a list.
    pub(super) async fn page(&self, path: &str, plural: &str) -> Result<Vec<Value>> {
        Ok(self.get(path).await?[plural].as_array().cloned().unwrap_or_default())
    }

    /// Every page of a list.
    pub(super) async fn all(&self, plural: &str) -> Result<Vec<Value>> {
        self.all_where(plural, "").await
    }

    /// `filters` are like `&state=open`.
    pub(super) async fn all_where(&self, plural: &str, filters: &str) -> Result<Vec<Value>> {
        let mut items: Vec<Value> = Vec::new();
        loop {
            let after = items.last().map(|last| format!("&starting_after={}", id_of(last))).unwrap_or_default();
            let page = self.get(&format!("/{plural}?limit=100{filters}{after}")).await?;
            items.extend(page[plural].as_array().into_iter().flatten().cloned());
            if page["has_more"] != true {
                return Ok(items);
            }
        }
    }

    pub(super) async fn loop_named(&self, name: &str) -> Result<Option<Value>> {
        let found: Value = send(self.request(Method::GET, "/loops").query(&[("name", name)])).await?.json().await?;
        Ok(found["loops"].get(0).cloned())
    }

    /// Takes a loop's name or id.
    pub(super) async fn loop_id(&self, name: &str) -> Result<String> {
        if let Ok(id) = name.parse::<LoopId>() {
            return Ok(id.to_string());
        }
        Ok(self
            .loop_named(name)
            .await?
            .map(|found| id_of(&found).to_owned())
            .ok_or_else(|| Problem::new(format!("there is no loop `{name}`"), "`rondo ls` lists them"))?)
    }

    /// Takes a run's id, or a loop's name or id for its live run or else its latest.
    pub(super) async fn run(&self, name: &str) -> Result<Value> {
        if let Ok(id) = name.parse::<RunId>()
            && let Ok(run) = self.get(&format!("/runs/{id}")).await
        {
            return Ok(run);
        }
        let of = self.loop_id(name).await?;
        for filter in ["&status=running", ""] {
            if let Some(run) = self.get(&format!("/runs?limit=1&loop_id={of}{filter}")).await?["runs"].get(0) {
                return Ok(run.clone());
            }
        }
        bail!(Problem::new(format!("`{name}` has no run yet"), "`rondo fire` starts one"))
    }
}

pub(super) async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.context("cannot reach the server")?;
    if !response.status().is_success() {
        let message = format!("{} answered {}", response.url(), response.status());
        let refusal = response.json::<Value>().await.ok().filter(|refusal| refusal["message"].is_string());
        bail!(Refused(refusal.unwrap_or(json!({"message": message}))));
    }
    Ok(response)
}

/// What the server found wrong with the keys that it was sent.
pub(super) fn problems_of(answer: &Result<Value>) -> Vec<Problem> {
    let refusal = answer.as_ref().err().and_then(|error| error.downcast_ref::<Refused>());
    refusal.and_then(|Refused(refusal)| serde_json::from_value(refusal["problems"].clone()).ok()).unwrap_or_default()
}

pub(super) fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refused(refusal)| refusal["code"] == "not_found")
}

pub(super) fn id_of(object: &Value) -> &str {
    object["id"].as_str().unwrap_or_default()
}
