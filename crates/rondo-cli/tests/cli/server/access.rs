//! Keys, orgs, and personal loops.

use serde_json::json;

use crate::support::server::Server;

#[test]
fn a_personal_loop_is_its_owners_and_a_team_loop_can_be_taken_over() {
    let server = Server::new();
    let [one, other] =
        ["one", "other"].map(|user| server.key_for(Some(user), json!(["read", "write", "fire", "admin"])));
    let made = server.call(&one, "POST /v1/loops", json!({"name": "n", "command": "true", "visibility": "personal"})).1;
    let path = format!("/v1/loops/{}", made["id"].as_str().unwrap());
    let run = server.call(&one, &format!("POST {path}/fires"), json!({})).1["run_id"].take();
    let status =
        |key: &str, method: &str, suffix: &str, body| server.call(key, &format!("{method} {path}{suffix}"), body).0;

    for key in [&other, &server.key] {
        assert_eq!(
            (
                status(key, "GET", "", json!({})),
                server.call(key, &format!("GET /v1/runs/{}", run.as_str().unwrap()), json!({})).0
            ),
            (404, 404)
        );
        assert_eq!(
            ["loops", "runs"].map(|list| server.call(key, &format!("GET /v1/{list}"), json!({})).1[list].take()),
            [json!([]), json!([])]
        );
    }
    assert_eq!([&other, &server.key].map(|key| status(key, "POST", "/pause", json!({}))), [404, 200]);
    assert_eq!(status(&one, "PATCH", "", json!({"visibility": "team"})), 200);
    let edits =
        [json!({"label": "x"}), json!({"command": "true"}), json!({"command": "false", "take_ownership": true})];
    assert_eq!(edits.map(|edit| status(&other, "PATCH", "", edit)), [200, 403, 200]);
    assert_eq!(
        (status(&other, "POST", "/archive", json!({})), server.call(&other, "GET /v1/keys", json!({})).0),
        (403, 403)
    );
}

#[test]
fn a_key_is_stored_only_as_a_hash_and_can_be_revoked() {
    let server = Server::new();
    let key = server.key_for(None, json!(["read"]));
    assert_eq!(server.call(&key, "GET /v1/loops", json!({})).0, 200);
    for file in std::fs::read_dir(server.project.path("data/database")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(&key));
    }
    server.ok(&format!("DELETE /v1/keys/{}", server.get("/v1/keys")["keys"][0]["id"].as_str().unwrap()), json!({}));
    assert_eq!(server.call(&key, "GET /v1/loops", json!({})).0, 401);
}
