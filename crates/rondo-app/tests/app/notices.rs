//! Who is told of what, and how long a message is tried.

use jiff::SignedDuration;
use rondo_app::{
    catalog::entries,
    notices::{channels::Unsent, inbox, outbox},
};
use rondo_core::{catalog::CatalogKind, outcome::Reason, page::Page};
use rondo_store::delivery::outbox::{due, next_due};
use rondo_testkit::{TestApp, at, on_both};
use serde_json::json;

on_both!(
    failures_are_told_with_a_cooldown_and_a_quiet_loop_is_overdue_once,
    a_message_is_tried_for_a_day_and_then_given_up,
);

/// Saves a channel. No notifier runs in these tests, so nothing is sent to it.
async fn connect_ntfy(app: &TestApp) {
    entries::save(app, &app.admin, CatalogKind::Connection, "push", json!({"type": "ntfy"})).await.unwrap();
}

async fn failures_are_told_with_a_cooldown_and_a_quiet_loop_is_overdue_once(app: TestApp) {
    connect_ntfy(&app).await;
    let loop_ = app.create_loop(json!({"limits": {"overdue": "1h"}, "notify": "ntfy:loops"})).await;
    for time in ["01T00:00", "01T00:01", "01T00:02", "01T00:06"] {
        app.move_to(time);
        app.finish(loop_.fire_run().await, Reason::AgentError).await;
    }
    for time in ["01T00:59", "01T01:00", "01T05:00"] {
        app.tick_at(time).await;
    }
    assert_eq!(app.inbox().await, ["failed", "failed", "failed", "failed", "overdue"]);
    let notices = inbox::list(&app, &app.admin, true, &Page::first(9)).await.unwrap().items;
    assert_eq!(notices.iter().map(|notice| notice.messages.len()).collect::<Vec<_>>(), [1, 1, 0, 0, 1]);
    assert_eq!(notices[0].notice.created_at, at("01T01:00"));
}

async fn a_message_is_tried_for_a_day_and_then_given_up(app: TestApp) {
    connect_ntfy(&app).await;
    let loop_ = app.create_loop(json!({"notify": "ntfy:loops"})).await;
    app.finish(loop_.fire_run().await, Reason::ChecksPassed).await;
    loop {
        assert!(app.inbox().await.is_empty() && app.now() < at("04T00:00"));
        let messages = due(&mut app.read(), app.now()).await.unwrap();
        assert_eq!(messages.len(), 1);
        let unsent = Unsent::ForNow { cause: "down".into(), wait: SignedDuration::ZERO };
        outbox::record_try(&app, &messages[0], Err(unsent)).await.unwrap();
        let Some(next) = next_due(&mut app.read(), app.now()).await.unwrap() else { break };
        app.clock.set(next);
    }
    assert!(app.now() > at("02T00:00"));
    assert!(due(&mut app.read(), app.now()).await.unwrap().is_empty());
    assert_eq!(app.inbox().await, ["verified"]);
}
