//! The adapter for Runloop's registry of agents, objects and secrets.

use jiff::SignedDuration;
use rondo_app::reconcilers::reaper;
use rondo_testkit::{TestApp, on_both};
use serde_json::{Value, json};

use crate::client::{Client, path_of, pick, run_id, server, text};

on_both!(
    a_registered_agent_can_be_fired_until_it_is_deleted,
    a_refusal_has_their_shape,
    a_retried_request_has_its_effect_once,
    a_signed_url_does_one_thing_until_it_expires,
    an_objects_bytes_go_when_its_time_is_up,
);

fn stored_objects(client: &Client) -> usize {
    std::fs::read_dir(client.app.data.0.join("objects")).unwrap().count()
}

/// Uses a signed URL, with no key.
async fn transfer(client: &Client, method: &str, url: &Value) -> u16 {
    client.with_key("").send(&format!("{method} {}", path_of(url)), "bytes").await.status
}

async fn a_registered_agent_can_be_fired_until_it_is_deleted(app: TestApp) {
    let admin = server(app).await;
    let source = json!({"type": "pip", "pip": {"package_name": "made-up"}});
    let made = admin.ok("POST /v1/agents", json!({"name": "helper", "version": "1.0.0", "source": source})).await;
    let path = format!("/v1/agents/{}", text(&made["id"]));
    assert_eq!(pick(&made, "name version source.pip.package_name"), json!(["helper", "1.0.0", "made-up"]));
    assert_eq!(admin.get(&path).await, made);

    let loop_path = admin.create_loop("n", json!({"command": null, "agent": "helper"})).await;
    let fire = async || admin.call(&format!("POST {loop_path}/fires"), json!({})).await.body;
    run_id(&fire().await["run_id"]);
    admin.ok(&format!("POST {path}/delete"), json!({})).await;
    assert_eq!(pick(&fire().await, "verdict reason"), json!(["refused", "missing_equipment"]));
    assert_eq!(admin.status(&format!("GET {path}")).await, 404);
}

async fn a_refusal_has_their_shape(app: TestApp) {
    let admin = server(app).await;
    admin.ok("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"})).await;
    let empty = admin.ok("POST /v1/objects", json!({"name": "a", "content_type": "text"})).await;
    let cases = [
        ("GET /v1/agents/agt_unknown", json!({}), 404, "not_found"),
        (&format!("POST /v1/objects/{}/complete", text(&empty["id"])), json!({}), 409, "conflict"),
        ("POST /v1/devboxes", json!({}), 501, "not_supported"),
        ("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"}), 400, "invalid"),
        ("POST /v1/agents", json!({"name": "a", "source": {"type": "git"}}), 400, "invalid"),
    ];
    for (line, body, status, code) in cases {
        let reply = admin.call(line, body).await;
        assert_eq!((reply.status, &reply.body["code"]), (status, &json!(code)), "{line}");
    }
}

async fn a_retried_request_has_its_effect_once(app: TestApp) {
    let admin = server(app).await;
    let retrying = admin.with_header("x-request-id", "r-1");
    let requests = [
        ("POST /v1/agents", json!({"name": "a"})),
        ("POST /v1/objects", json!({"name": "a", "content_type": "text"})),
        ("POST /v1/secrets", json!({"name": "A", "value": "made-up-value"})),
        ("POST /v1/secrets/A/delete", json!({})),
    ];
    for (line, body) in requests {
        let first = retrying.call(line, body.clone()).await;
        let second = retrying.call(line, body).await;
        assert_eq!((first.status, second.status), (200, 200), "{line}");
        assert_eq!(text(&first.body["id"]), second.body["id"], "{line}");
    }
    for list in ["/v1/agents", "/v1/objects"] {
        assert_eq!(admin.get(list).await["total_count"], 1, "{list}");
    }
}

async fn a_signed_url_does_one_thing_until_it_expires(app: TestApp) {
    let admin = server(app).await;
    let object = admin.ok("POST /v1/objects", json!({"name": "a", "content_type": "text"})).await;
    let path = format!("/v1/objects/{}", text(&object["id"]));
    let upload = &object["upload_url"];
    let altered = &json!(format!("{}x", text(upload)));
    for (method, url, status) in
        [("PUT", altered, 403), ("GET", upload, 403), ("PUT", upload, 200), ("PUT", upload, 200)]
    {
        assert_eq!(transfer(&admin, method, url).await, status, "{method} {url}");
    }
    admin.ok(&format!("POST {path}/complete"), json!({})).await;

    let lasting = &admin.get(&format!("{path}/download?duration_seconds=60")).await["download_url"];
    let brief = &admin.get(&format!("{path}/download?duration_seconds=1")).await["download_url"];
    for (method, url, status) in
        [("PUT", upload, 409), ("PUT", lasting, 403), ("GET", lasting, 200), ("GET", brief, 200)]
    {
        assert_eq!(transfer(&admin, method, url).await, status, "{method} {url}");
    }
    admin.app.clock.advance(SignedDuration::from_secs(1));
    assert_eq!((transfer(&admin, "GET", brief).await, stored_objects(&admin)), (403, 1));
    admin.ok(&format!("POST {path}/delete"), json!({})).await;
    assert_eq!((transfer(&admin, "GET", lasting).await, stored_objects(&admin)), (404, 0));
}

async fn an_objects_bytes_go_when_its_time_is_up(app: TestApp) {
    let admin = server(app).await;
    let object = admin.ok("POST /v1/objects", json!({"name": "a", "content_type": "text", "ttl_ms": 3000})).await;
    assert_eq!(transfer(&admin, "PUT", &object["upload_url"]).await, 200);
    for (time, files, state) in [("01T00:00:02.999", 1, "UPLOADING"), ("01T00:00:03", 0, "DELETED")] {
        admin.app.move_to(time);
        reaper::expire_by_age(&admin.app).await.unwrap();
        assert_eq!(stored_objects(&admin), files);
        assert_eq!(admin.get(&format!("/v1/objects/{}", text(&object["id"]))).await["state"], state);
    }
}
