//! PostHog's API. Most of these tests hold Rondo to cases that PostHog's own public tests assert.

mod bundles;
mod firing;
mod github;
mod resources;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::server::{Api, Server};

pub const LOOPS: &str = "/api/projects/1/loops/";

/// The API as one user sees it.
pub struct User(pub Api);

impl Deref for User {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0
    }
}

impl User {
    pub fn admin(server: &Server) -> Self {
        Self(Api::clone(server))
    }

    fn member(server: &Server, name: &str) -> Self {
        Self(server.with_key(&server.key_for(Some(name), json!(["read", "write", "fire"]))))
    }

    fn try_make(&self, fields: Value) -> (u16, Value) {
        let mut body = json!({"name": "Nightly audit", "instructions": "Audit.", "runtime_adapter": "claude"});
        body.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
        self.call(&self.key, &format!("POST {LOOPS}"), body)
    }

    #[track_caller]
    pub fn make(&self, fields: Value) -> Value {
        let (status, loop_) = self.try_make(fields);
        assert_eq!(status, 201, "{loop_}");
        loop_
    }

    /// Makes a loop whose agent is a shell line, and gives it these of Rondo's keys too.
    fn make_with(&self, fields: Value, keys: Value) -> Value {
        let loop_ = self.make(fields);
        self.ok(&format!("PATCH {}", native_path(&loop_)), keys);
        loop_
    }

    /// Sends a request about a loop. The path in `line`, such as `POST run/`, goes on from the loop's route.
    fn on(&self, loop_: &Value, line: &str, body: Value) -> (u16, Value) {
        let (method, rest) = line.split_once(' ').unwrap_or((line, ""));
        self.call(&self.key, &format!("{method} {LOOPS}{}/{rest}", loop_["id"].as_str().unwrap()), body)
    }

    #[track_caller]
    pub fn ok_on(&self, loop_: &Value, line: &str, body: Value) -> Value {
        let (status, answer) = self.on(loop_, line, body);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub fn read(&self, loop_: &Value) -> Value {
        self.ok_on(loop_, "GET", json!({}))
    }

    fn start(&self, loop_: &Value) -> Value {
        self.ok_on(loop_, "POST run/", json!({}))
    }

    /// Starts a run, and gives it once it has finished, as Rondo's own API shows it.
    fn finish(&self, loop_: &Value) -> Value {
        self.until_status(&run_path(&self.start(loop_)), "finished")
    }

    /// Gives the code and the field of the 400 that a new loop gets.
    #[track_caller]
    fn refusal(&self, fields: Value) -> String {
        let (status, error) = self.try_make(fields);
        assert_eq!((status, &error["type"]), (400, &json!("validation_error")), "{error}");
        format!("{} {}", error["code"], error["attr"]).replace('"', "")
    }
}

/// Gives a loop's path in Rondo's own API.
pub fn native_path(loop_: &Value) -> String {
    format!("/v1/loops/{}", loop_["id"].as_str().unwrap())
}

/// Gives the path, in Rondo's own API, of the run that a fire has started.
fn run_path(fired: &Value) -> String {
    format!("/v1/runs/{}", fired["task_run_id"].as_str().unwrap_or_else(|| panic!("{fired}")))
}

fn shell(line: &str) -> Value {
    json!({"agent": null, "command": line})
}
