//! Who may do what.

use rondo_testkit::{TestApp, on_both};
use serde_json::json;

use super::requests::{LOOPS, line_for, make, must, on, read, try_make};
use crate::client::{pick, server, text};

on_both!(
    a_personal_loop_is_hidden_from_a_teammate_and_an_admin_may_only_halt_it,
    a_team_loop_changes_hands_only_by_a_takeover,
    a_key_needs_the_routes_scope,
    a_service_may_only_trigger_a_loop_and_read_its_runs,
    a_loop_with_a_context_is_the_teams,
);

async fn a_personal_loop_is_hidden_from_a_teammate_and_an_admin_may_only_halt_it(app: TestApp) {
    let admin = server(app).await;
    let made = make(&admin.member("owner").await, json!({"triggers": [{"type": "api"}]})).await;
    let other = admin.member("other").await;
    let lines =
        ["GET", "PATCH", "DELETE", "POST trigger/", "POST run/", "PUT skill_bundles/", "GET runs/", "POST preview/"];
    for line in lines {
        assert_eq!(on(&other, &made, line, json!({"bundles": []})).await.status, 404, "{line}");
    }
    assert_eq!(other.get(LOOPS).await["results"], json!([]));

    let halted = must(&admin, &made, "PATCH", json!({"enabled": false, "take_ownership": true})).await;
    assert_eq!(halted, json!({"id": made["id"], "enabled": false}));
    for (line, status) in [("GET", 404), ("PATCH", 403), ("DELETE", 204)] {
        assert_eq!(on(&admin, &made, line, json!({"name": "Other"})).await.status, status, "{line}");
    }
}

async fn a_team_loop_changes_hands_only_by_a_takeover(app: TestApp) {
    let admin = server(app).await;
    let owner = admin.member("owner").await;
    let other = admin.member("other").await;
    let made = make(&owner, json!({"visibility": "team", "triggers": [{"type": "api"}]})).await;
    let trigger = line_for(&made, "POST trigger/");
    assert_eq!((other.status(&trigger).await, owner.status(&trigger).await), (404, 200));

    let edit = async |body| on(&other, &made, "PATCH", body).await.status;
    assert_eq!(edit(json!({"name": "Other"})).await, 200);
    assert_eq!(edit(json!({"instructions": "Audit."})).await, 403);
    assert_eq!(edit(json!({"triggers": []})).await, 403);
    assert_eq!(edit(json!({"take_ownership": true, "visibility": "personal"})).await, 403);
    assert_eq!(pick(&read(&other, &made).await, "created_by_id visibility"), json!([made["created_by_id"], "team"]));

    let taken = must(&other, &made, "PATCH", json!({"instructions": "New.", "take_ownership": true})).await;
    assert!(taken["instructions"] == "New." && taken["created_by_id"] != made["created_by_id"]);
    assert_eq!(edit(json!({"visibility": "personal"})).await, 403);
    assert_eq!(other.status(&line_for(&made, "DELETE")).await, 403);
    must(&admin, &made, "PATCH", json!({"visibility": "personal"})).await;
}

async fn a_key_needs_the_routes_scope(app: TestApp) {
    let admin = server(app).await;
    let powerless = admin.new_key(Some("a"), json!(["fire"])).await;
    let reader = admin.new_key(Some("b"), json!(["read"])).await;
    let list = format!("GET {LOOPS}");
    assert_eq!((powerless.status(&list).await, reader.status(&list).await), (403, 200));
    let reply = try_make(&reader, json!({})).await;
    assert!(reply.status == 403 && text(&reply.body["detail"]).contains("required scope 'loop:write'"), "{reply:?}");
}

async fn a_service_may_only_trigger_a_loop_and_read_its_runs(app: TestApp) {
    let admin = server(app).await;
    let writer = admin.new_key(Some("writer"), json!(["write"])).await;
    let service = admin.new_key(None, json!(["read", "fire"])).await;
    let made = make(&writer, json!({"triggers": [{"type": "api"}]})).await;
    let fired = must(&service, &made, "POST trigger/", json!({})).await;
    assert_eq!(must(&service, &made, "GET runs/", json!({})).await["results"][0]["id"], text(&fired["task_run_id"]));
    for line in ["GET", "POST run/"] {
        assert_eq!(service.status(&line_for(&made, line)).await, 403, "{line}");
    }
}

async fn a_loop_with_a_context_is_the_teams(app: TestApp) {
    let admin = server(app).await;
    let target = json!({"folder_id": "growth", "name": "Growth"});
    let made = make(&admin, json!({})).await;
    let edit = async |body| on(&admin, &made, "PATCH", body).await;
    assert_eq!(edit(json!({"context_target": target})).await.status, 400);
    let outputs = json!({"post_to_feed": false, "update_context": false, "canvas_id": null});
    assert_eq!(
        edit(json!({"context_target": target, "visibility": "team"})).await.body["context_target"],
        json!({"channel_id": "growth", "folder_id": "growth", "name": "Growth", "outputs": outputs})
    );
    assert_eq!(edit(json!({"visibility": "personal"})).await.status, 400);
    let private = edit(json!({"visibility": "personal", "context_target": null})).await.body;
    assert_eq!(pick(&private, "visibility context_target"), json!(["personal", null]));
}
