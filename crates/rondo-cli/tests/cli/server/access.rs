//! Keys, orgs, and personal loops.

use serde_json::json;

use crate::support::{
    Project,
    model::{Model, ask},
    server::Server,
};

#[test]
fn a_project_has_its_own_loops_and_limits() {
    let model = Model::using(100);
    let server = Server::start(Project::new().model(&model), &[]);
    let project = server.ok("POST /v1/projects", json!({"limits": {"day": {"runs": 2, "tokens": 1500}}}));
    let key = server
        .ok("POST /v1/keys", json!({"name": "k", "project_id": project["id"], "scopes": ["read", "write", "fire"]}));
    let call = |line: &str, body| server.call(key["key"].as_str().unwrap(), line, body).1;

    let endings = ["a", "b", "c"].map(|name| {
        let created = call("POST /v1/loops", json!({"name": name, "command": ask("m", 500, 900)}));
        let mut fire = call(&format!("POST /v1/loops/{}/fires", created["id"].as_str().unwrap()), json!({}));
        let Some(run) = fire["run_id"].as_str() else { return fire["reason"].take() };
        let look = || call(&format!("GET /v1/runs/{run}"), json!({}));
        server.patience.wait_until("the run has finished", look, |run| !run["reason"].is_null())["reason"].take()
    });
    assert_eq!(
        (json!(endings), &server.get("/v1/loops")["loops"]),
        (json!(["no_checks", "over_budget", "project_runs"]), &json!([]))
    );
}

#[test]
fn a_caller_over_the_rate_is_refused_and_an_admin_is_not() {
    let server = Server::start(Project::new(), &["--rate", "1"]);
    let member = server.key_for(None, json!(["read"]));
    let statuses = |key: &str| [(); 10].map(|()| server.call(key, "GET /v1/loops", json!({})).0);
    assert!(statuses(&member).contains(&429) && statuses(&server.key) == [200; 10]);
}

#[test]
fn a_revoked_key_in_the_data_folder_is_named_as_the_cause() {
    let mut server = Server::new();
    let first = server.get("/v1/keys")["keys"][0]["id"].take();
    let second = server.with_key(&server.key_for(None, json!(["read", "write", "admin"])));
    second.ok(&format!("DELETE /v1/keys/{}", first.as_str().unwrap()), json!({}));
    server.project.rondo(&["open"]).refused(&["admin.key no longer works", "replace it"]);
    server.restart();
    server.process.until_it_says("admin.key no longer works");
}
