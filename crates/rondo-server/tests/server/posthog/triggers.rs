//! Triggers and their ids.

use rondo_core::outcome::Reason;
use rondo_testkit::{TestApp, on_both};
use serde_json::{Value, json};

use super::requests::{LOOPS, cron, make, must, native, on, read, refusal};
use crate::client::{merged, pick, server, text};

on_both!(a_trigger_keeps_its_id_through_edits, a_one_time_trigger_lies_in_the_future_and_fires_once);

async fn a_trigger_keeps_its_id_through_edits(app: TestApp) {
    let admin = server(app).await;
    assert_eq!(refusal(&admin, json!({"triggers": vec![cron("0 3 * * *"); 26]})).await, "max_length triggers");
    assert_eq!(admin.get(LOOPS).await["count"], 0);

    let made = make(&admin, json!({"triggers": [{"type": "api"}, cron("0 3 * * *")]})).await;
    admin.app.move_to("01T01:00");
    assert_eq!(must(&admin, &made, "PATCH", json!({"name": "Other"})).await["triggers"], made["triggers"]);
    let id = &made["triggers"][1]["id"];
    let moved = merged(cron("0 4 * * *"), json!({"id": id}));
    let resend = async |trigger: &Value| must(&admin, &made, "PATCH", json!({"triggers": [trigger]})).await;
    assert_eq!(
        pick(&resend(&moved).await, "triggers.0.id triggers.0.created_at triggers.0.config triggers.1"),
        json!([id, made["triggers"][1]["created_at"], {"cron_expression": "0 4 * * *", "timezone": "UTC"}, null])
    );
    assert_eq!(on(&admin, &made, "PATCH", json!({"triggers": [{"id": id}]})).await.body["attr"], "triggers__0__type");

    let next_slot = async || admin.get(&native(&made)).await["next_slot"].take();
    assert_eq!(next_slot().await, "2027-01-01T04:00:00Z");
    assert_eq!(resend(&json!({"id": id, "type": "api", "enabled": false})).await["triggers"][0]["id"], *id);
    assert_eq!(next_slot().await, Value::Null);
    assert_eq!(pick(&resend(&moved).await["triggers"][0], "id type enabled"), json!([id, "schedule", false]));
    assert_ne!(resend(&json!({"id": made["id"], "type": "api"})).await["triggers"][0]["id"], made["id"]);
}

async fn a_one_time_trigger_lies_in_the_future_and_fires_once(app: TestApp) {
    let admin = server(app).await;
    let app = &admin.app;
    let once = |time: &str| json!({"triggers": [{"type": "schedule", "config": {"run_at": time, "cron_expression": "* * * * *"}}]});
    for (sent, stored) in [("", "+00:00"), ("Z", "+00:00"), ("+02:00", "+02:00")] {
        let made = make(&admin, once(&format!("2999-01-02T03:04:05{sent}"))).await;
        assert_eq!(made["triggers"][0]["config"], json!({"run_at": format!("2999-01-02T03:04:05{stored}")}));
    }
    assert_eq!(refusal(&admin, once("2026-12-31T23:59:59Z")).await, "invalid_input triggers__0__run_at");

    let made = make(&admin, json!({})).await;
    let armed = must(&admin, &made, "PATCH", once("2027-01-01T09:00:00Z")).await;
    assert_eq!(armed["triggers"][0]["schedule_sync_status"], "synced");
    assert_eq!(app.tick_at("01T08:59:59").await, []);
    app.finish(app.tick_at("01T09:00").await[0], Reason::NoChecks).await;
    assert_eq!(app.tick_at("01T09:01").await, []);

    let spent = &read(&admin, &made).await["triggers"][0];
    assert_eq!(spent["schedule_sync_status"], "pending");
    assert!(text(&spent["last_fired_at"]).starts_with("2027-01-01T09:00:00"), "{spent}");
    assert_eq!(must(&admin, &made, "GET runs/", json!({})).await["results"][0]["loop_trigger_id"], spent["id"]);
}
