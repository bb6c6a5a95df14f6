//! Keys, orgs, and personal loops.

use std::num::NonZeroU32;

use rondo_core::outcome::Reason;
use rondo_testkit::{Database, TestApp, on_both};
use serde_json::{Value, json};

use crate::{
    agent_ceo,
    client::{Client, IdlePort, server, server_with_rate, text},
};

on_both!(
    a_personal_loop_is_its_owners_and_a_team_loop_can_be_taken_over,
    a_key_can_be_revoked_unless_it_is_the_last_of_an_admin,
    every_route_refuses_no_key_too_narrow_a_key_and_another_orgs,
    a_caller_over_the_rate_is_refused_and_an_admin_is_not,
    only_an_admins_key_enters_another_project_and_only_of_its_own_org,
);

const SCOPES: [&str; 4] = ["read", "fire", "write", "admin"];

/// The id of one thing of each kind in the operator's org, by the part of a route that precedes such an id.
struct Things {
    ids: Vec<(&'static str, Value)>,
    loop_path: String,
}

fn finding(title: &str) -> Value {
    json!({"title": title, "analysis": "a", "recommendation": "r", "expected_improvement": "e", "evidence": ["e"]})
}

impl Things {
    /// Makes the things, each with the word `SECRET` in it. Those that are found by name are called `known`.
    async fn make(admin: &Client, port: &IdlePort) -> Self {
        let keys = json!({"command": "echo SECRET", "label": "SECRET", "notify": "inbox"});
        let loop_path = admin.create_loop("n", keys).await;
        let run = admin.fire(&loop_path).await;
        admin.app.finish_with_summary(run, Reason::NoChecks, "SECRET").await;
        assert_eq!(admin.get(&format!("/v1/runs/{run}/artifacts/summary.md")).await, "SECRET");
        let named = [
            ("contexts", json!({"text": "SECRET"})),
            ("environments", json!({"setup": "SECRET"})),
            ("connectors", json!({"command": "SECRET"})),
            ("connections", json!({"type": "ntfy", "url": port.url, "description": "SECRET"})),
            ("sources", json!({"secret": "made-up-signing-secret", "description": "SECRET"})),
        ];
        for (plural, keys) in named {
            admin.ok(&format!("PUT /v1/{plural}/known"), keys).await;
        }
        let mut ids = vec![
            ("runs/", json!(run)),
            ("environments/", admin.get("/experimental/environments").await["data"][0]["id"].take()),
            ("/users/", admin.get("/v1/users").await["users"][0]["id"].take()),
            ("/v1/projects/", json!("1")),
            ("/notices/", admin.get("/v1/notices").await["notices"][0]["id"].take()),
            ("/keys/", admin.get("/v1/keys").await["keys"][0]["id"].take()),
        ];
        let posted = [
            ("agents", json!({"name": "SECRET"})),
            ("objects", json!({"name": "SECRET", "content_type": "text"})),
            ("secrets", json!({"name": "SECRET", "value": "made-up-value"})),
            ("findings", finding("SECRET")),
            ("events", json!({"name": "custom:SECRET"})),
        ];
        for (plural, new) in posted {
            ids.push((plural, admin.ok(&format!("POST /v1/{plural}"), new).await["id"].take()));
        }
        Self { ids, loop_path }
    }

    /// Fills a route's template so that it leads to something that exists.
    fn path(&self, template: &str) -> String {
        let before_id = template.split("{id}").next().unwrap();
        let id = match self.ids.iter().find(|(part, _)| before_id.contains(part)) {
            Some((_, id)) => text(id),
            None => self.loop_path.trim_start_matches("/v1/loops/"),
        };
        let name = if template.contains("/runs/") { "summary.md" } else { "known" };
        template.replace("{id}", id).replace("{org}", "default").replace("{name}", name).replace("{project}", "1")
    }
}

/// Gives a body that the route takes, so that only the caller's rights can be what is refused.
fn well_formed_body(template: &str) -> Value {
    match template.rsplit('/').next().unwrap() {
        "signal" => json!({"signal_type": "stop"}),
        "keys" => json!({"name": "n", "scopes": ["read"]}),
        "findings" => finding("t"),
        "update" => json!({"value": "made-up-value"}),
        "messages" => json!({"text": "t"}),
        "repository" => json!({"repo": "/nowhere"}),
        "links" => json!({"type": "ticket", "url": "https://example.com/1"}),
        _ if template.ends_with("/role") => json!({"role": "admin"}),
        _ if template.contains("/users/") => json!({"status": "active"}),
        _ if template.contains("/contexts/") => json!({"text": "t"}),
        _ if template.contains("/secret_shares/") => json!({"shared_with": []}),
        "events" => json!({"name": "custom:n"}),
        "users" | "orgs" => json!({"name": "n"}),
        "loops" if template.contains("{org}") => agent_ceo::new_loop(1),
        _ => json!({}),
    }
}

async fn a_personal_loop_is_its_owners_and_a_team_loop_can_be_taken_over(app: TestApp) {
    let admin = server(app).await;
    let owner = admin.new_key(Some("owner"), json!(SCOPES)).await;
    let other = admin.new_key(Some("other"), json!(SCOPES)).await;
    let path = owner.create_loop("n", json!({"visibility": "personal"})).await;
    let run = owner.fire(&path).await;
    for client in [&other, &admin] {
        assert_eq!(client.status(&format!("GET {path}")).await, 404);
        assert_eq!(client.status(&format!("GET /v1/runs/{run}")).await, 404);
        for list in ["loops", "runs"] {
            assert_eq!(client.get(&format!("/v1/{list}")).await[list], json!([]));
        }
    }
    assert_eq!(other.status(&format!("POST {path}/pause")).await, 404);
    assert_eq!(admin.status(&format!("POST {path}/pause")).await, 200);
    let resumed = admin.ok(&format!("POST {path}/resume"), json!({})).await;
    assert_eq!(resumed, json!({"id": path.trim_start_matches("/v1/loops/"), "status": "active"}));

    let edits = [
        (&owner, json!({"visibility": "team"}), 200),
        (&other, json!({"label": "x"}), 200),
        (&other, json!({"command": "true"}), 403),
        (&other, json!({"command": "false", "take_ownership": true}), 200),
    ];
    for (client, edit, status) in edits {
        assert_eq!(client.call(&format!("PATCH {path}"), edit.clone()).await.status, status, "{edit}");
    }
    assert_eq!(other.status(&format!("POST {path}/archive")).await, 403);
    assert_eq!(other.status("GET /v1/keys").await, 403);
}

#[tokio::test]
async fn a_key_is_stored_only_as_a_hash() {
    let admin = server(TestApp::open(Database::Sqlite).await).await;
    let made = admin.ok("POST /v1/keys", json!({"name": "easy-to-find", "scopes": ["read"]})).await;
    let files = std::fs::read_dir(admin.app.data.database().parent().unwrap()).unwrap();
    let stored: Vec<u8> = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("easy-to-find") && !stored.contains(text(&made["key"])));
}

async fn a_key_can_be_revoked_unless_it_is_the_last_of_an_admin(app: TestApp) {
    let admin = server(app).await;
    let reader = admin.new_key(None, json!(["read"])).await;
    let keys = admin.get("/v1/keys").await["keys"].take();
    assert_eq!(reader.status("GET /v1/loops").await, 200);
    admin.ok(&format!("DELETE /v1/keys/{}", text(&keys[0]["id"])), json!({})).await;
    assert_eq!(reader.status("GET /v1/loops").await, 401);
    assert_eq!(admin.status(&format!("DELETE /v1/keys/{}", text(&keys[1]["id"]))).await, 409);
}

async fn every_route_refuses_no_key_too_narrow_a_key_and_another_orgs(app: TestApp) {
    let admin = server(app).await;
    let port = IdlePort::new();
    let things = Things::make(&admin, &port).await;
    let nobody = admin.with_key("");
    let stranger = admin.with_key(text(&admin.ok("POST /v1/orgs", json!({"name": "other"})).await["admin_key"]));
    let mut narrow = Vec::new();
    for lacking in SCOPES {
        narrow.push(admin.new_key(None, SCOPES.into_iter().filter(|scope| *scope != lacking).collect()).await);
    }

    let document = nobody.get("/openapi.json").await;
    let mut routes = 0;
    for (template, methods) in document["paths"].as_object().unwrap() {
        let path = things.path(template);
        let body = well_formed_body(template);
        for (method, operation) in methods.as_object().unwrap() {
            let line = format!("{} {path}", method.to_uppercase());
            let needed = SCOPES.iter().position(|scope| operation["security"][0]["key"][0] == *scope).unwrap();
            assert_eq!(nobody.call(&line, body.clone()).await.status, 401, "{line}");
            assert_eq!(narrow[needed].call(&line, body.clone()).await.status, 403, "{line}");

            let reply = stranger.call(&line, body.clone()).await;
            assert!(!reply.body.to_string().contains("SECRET"), "{line}");
            let is_the_operators = ["/metrics", "/v1/orgs", "/v1/orgs/known"].contains(&path.as_str());
            if is_the_operators || template.contains("{org}") || template.contains("{project}") {
                assert_eq!(reply.status, 403, "{line}");
            } else if template.contains("{id}") {
                assert_eq!(reply.status, 404, "{line}");
            }
            routes += 1;
        }
    }
    assert_eq!(routes, 163);
    assert_eq!(admin.get(&things.loop_path).await["status"], "active");
}

async fn a_caller_over_the_rate_is_refused_and_an_admin_is_not(app: TestApp) {
    let admin = server_with_rate(app, NonZeroU32::MIN).await;
    let reader = admin.new_key(None, json!(["read"])).await;
    let mut statuses = Vec::new();
    for _ in 0..10 {
        statuses.push(reader.status("GET /v1/loops").await);
        assert_eq!(admin.status("GET /v1/loops").await, 200);
    }
    assert!(statuses[0] == 200 && statuses.contains(&429), "{statuses:?}");
}

async fn only_an_admins_key_enters_another_project_and_only_of_its_own_org(app: TestApp) {
    let admin = server(app).await;
    let project = admin.ok("POST /v1/projects", json!({})).await["id"].to_string();
    let path = admin.with_header("rondo-project", &project).create_loop("n", json!({})).await;
    let line = format!("GET {path}");
    assert_eq!(admin.with_header("rondo-project", &project).status(&line).await, 200);
    assert_eq!(admin.status(&line).await, 404);
    assert_eq!(admin.with_header("rondo-project", "second").status(&line).await, 422);

    let member = admin.new_key(Some("member"), json!(SCOPES)).await;
    let service = admin.new_key(None, json!(["read", "fire", "write"])).await;
    let stranger = admin.with_key(text(&admin.ok("POST /v1/orgs", json!({"name": "other"})).await["admin_key"]));
    for client in [member, service, stranger] {
        assert_eq!(client.with_header("rondo-project", &project).status(&line).await, 403);
    }
}
