//! A client of an HTTP API, with the calls and the waits that the tests of `rondo serve` share.

use std::sync::Arc;

use reqwest::{Client, Method, RequestBuilder, header::HeaderMap, redirect::Policy};
use rondo_testkit::Patience;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

/// The server as the holder of one key sees it.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub key: String,
    client: Client,
    runtime: Arc<Runtime>,
    pub patience: Patience,
}

impl Api {
    pub fn new(url: String, key: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .redirect(Policy::none())
            .build()
            .unwrap();
        Self { url, key: key.to_owned(), client, runtime: runtime.into(), patience: Patience::USUAL }
    }

    pub fn with_patience(self, patience: Patience) -> Self {
        Self { patience: self.patience.max(patience), ..self }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }

    /// Creates an org, and gives the server as that org's admin sees it.
    pub fn as_new_org(&self, name: &str) -> Self {
        self.with_key(self.ok("POST /v1/orgs", json!({"name": name}))["admin_key"].as_str().unwrap())
    }

    /// Makes a loop, fires it, and gives the finished run.
    #[track_caller]
    pub fn run(&self, keys: Value) -> Value {
        self.until_status(&self.fire(&self.create(keys)), "finished")
    }

    pub fn transcript(&self, run: &Value) -> String {
        self.get(&format!("/v1/runs/{}/artifacts/transcript.log", run["id"].as_str().unwrap())).as_str().unwrap().into()
    }

    /// Sends a request, whose `line` is such as `GET /v1/loops`. Gives the status, and the body as JSON or else as
    /// text.
    pub fn send(&self, key: &str, line: &str, body: String) -> (u16, Value) {
        self.answer(self.request(line).bearer_auth(key).header("content-type", "application/json").body(body))
    }

    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.client.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.url))
    }

    pub fn answer(&self, request: RequestBuilder) -> (u16, Value) {
        self.runtime.block_on(async {
            let response = request.send().await.unwrap();
            let status = response.status().as_u16();
            let text = response.text().await.unwrap();
            (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
        })
    }

    /// Gives the status and the headers of the answer. A redirect is not followed.
    pub fn head_of(&self, request: RequestBuilder) -> (u16, HeaderMap) {
        let response = self.runtime.block_on(async { request.send().await.unwrap() });
        (response.status().as_u16(), response.headers().clone())
    }

    pub fn call(&self, key: &str, line: &str, body: Value) -> (u16, Value) {
        self.send(key, line, body.to_string())
    }

    #[track_caller]
    pub fn ok(&self, line: &str, body: Value) -> Value {
        let (status, reply) = self.call(&self.key, line, body);
        assert!(status < 300, "{line} gave {status}: {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), json!({}))
    }

    /// Makes a loop and gives its path. Unless it has a name, it is named `loop-0`, `loop-1` and so on.
    pub fn create(&self, mut keys: Value) -> String {
        let count = self.get("/v1/loops?limit=100")["loops"].as_array().unwrap().len();
        keys.as_object_mut().unwrap().entry("name").or_insert(format!("loop-{count}").into());
        format!("/v1/loops/{}", self.ok("POST /v1/loops", keys)["id"].as_str().unwrap())
    }

    /// Fires a loop, and gives the run's path.
    pub fn fire(&self, loop_path: &str) -> String {
        format!("/v1/runs/{}", self.ok(&format!("POST {loop_path}/fires"), json!({}))["run_id"].as_str().unwrap())
    }

    /// Sends a run a message, and gives the path of the run that takes it.
    #[track_caller]
    pub fn say(&self, run_path: &str, text: &str) -> String {
        let fire = self.ok(&format!("POST {run_path}/messages"), json!({"text": text}));
        format!("/v1/runs/{}", fire["run_id"].as_str().unwrap_or_else(|| panic!("no run takes the message: {fire}")))
    }

    #[track_caller]
    pub fn until_status(&self, path: &str, status: &str) -> Value {
        self.patience.wait_until(&format!("{path} is {status}"), || self.get(path), |seen| seen["status"] == status)
    }

    /// Gives the loop's finished runs, oldest first.
    pub fn finished_runs(&self, loop_path: &str) -> Vec<Value> {
        let id = loop_path.rsplit('/').next().unwrap();
        self.oldest_first(&format!("/v1/runs?loop_id={id}&status=finished&limit=100"), "runs")
    }

    #[track_caller]
    pub fn until_runs(&self, loop_path: &str, count: usize) -> Vec<Value> {
        self.patience.wait_until(
            &format!("{count} runs have finished"),
            || self.finished_runs(loop_path),
            |runs| runs.len() >= count,
        )
    }

    /// Waits for at least `count` fires, and gives the verdict and the reason of each, oldest first.
    #[track_caller]
    pub fn until_fires(&self, loop_path: &str, count: usize) -> Vec<String> {
        let fires = self.patience.wait_until(
            &format!("there are {count} fires"),
            || self.oldest_first(&format!("{loop_path}/fires?limit=100"), "fires"),
            |fires| fires.len() >= count,
        );
        fires.iter().map(|fire| format!("{} {}", fire["verdict"], fire["reason"]).replace('"', "")).collect()
    }

    #[track_caller]
    pub fn until_events(&self, name: &str, count: usize) {
        let names = || -> Vec<Value> {
            self.oldest_first("/v1/events?limit=100", "events").iter().map(|event| event["name"].clone()).collect()
        };
        self.patience.wait_until(&format!("there are {count} events {name}"), names, |names| {
            names.iter().filter(|seen| *seen == name).count() >= count
        });
    }

    #[track_caller]
    pub fn until_notice(&self, words: &str) {
        self.patience.wait_for_words(words, || self.get("/v1/notices?unread=true").to_string());
    }

    /// Gives the items of every page of a list. The path must have a query.
    pub fn all(&self, path: &str, plural: &str) -> Vec<Value> {
        let mut all = Vec::new();
        let mut after = String::new();
        loop {
            let page = self.get(&format!("{path}&limit=100{after}"));
            all.extend(page[plural].as_array().unwrap().iter().cloned());
            if page["has_more"] != true {
                return all;
            }
            after = format!("&starting_after={}", all.last().unwrap()["id"].as_str().unwrap());
        }
    }

    fn oldest_first(&self, path: &str, plural: &str) -> Vec<Value> {
        self.get(path)[plural].as_array().unwrap().iter().rev().cloned().collect()
    }

    pub fn key_for(&self, user: Option<&str>, scopes: Value) -> String {
        let user = user.map(|name| self.ok("POST /v1/users", json!({"name": name}))["id"].clone());
        self.ok("POST /v1/keys", json!({"name": "test", "user_id": user, "scopes": scopes}))["key"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}
