//! A damaged row harms only its own loop, and a clock that was wrong loses no event.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use rondo_app::{
    catalog::entries,
    events::{self, NewEvent},
    loops,
    operator::health::{self, Status},
    reconcilers,
};
use rondo_core::{
    catalog::CatalogKind,
    identity::access::Caller,
    loops::{LoopCommand, LoopStatus},
    outcome::Reason,
};
use rondo_testkit::{Database, TestApp, TestLoop, loop_edit, on_both, verdict, wait_until_async};
use serde_json::json;
use uuid::{NoContext, Timestamp, Uuid};

on_both!(
    a_loop_that_cannot_be_read_is_refused_and_can_be_mended_while_others_fire,
    a_loop_whose_state_cannot_be_read_is_paused_and_can_be_archived,
    a_saved_entry_that_cannot_be_read_hides_no_other_and_can_be_replaced_or_deleted,
    a_loop_made_while_the_clock_was_ahead_hears_later_events,
    a_server_that_shuts_down_says_so,
);

async fn listener(app: &TestApp, owner: &Caller) -> TestLoop {
    app.create_loop_as(owner, loop_edit(json!({"triggers": {"on": "custom:ping"}}))).await
}

async fn ping(app: &TestApp, sender: &Caller) {
    let event = NewEvent { name: "custom:ping".into(), payload: json!({}), ..NewEvent::default() };
    events::post(app, sender, event).await.unwrap();
}

async fn a_loop_that_cannot_be_read_is_refused_and_can_be_mended_while_others_fire(app: TestApp) {
    let guest = app.other_org("guest").await.caller;
    let of_a_newer_server = r#"REPLACE(definition, '"command"', '"deliver":"carrier pigeon","command"')"#;
    for damage in [of_a_newer_server, "'not JSON'"] {
        let damaged = listener(&app, &app.admin).await;
        let healthy = [listener(&app, &app.admin).await, listener(&app, &guest).await];
        app.execute(&format!("UPDATE loops SET definition = {damage} WHERE id = '{}'", damaged.id)).await;
        ping(&app, &app.admin).await;
        ping(&app, &guest).await;
        app.fan_out().await;
        assert_eq!(damaged.fires().await, ["refused unreadable 1"], "{damage}");
        assert!(damaged.load().await.trouble().unwrap().to_string().contains("cannot be read"));
        for loop_ in &healthy {
            app.finish(loop_.fire_records().await[0].run_id.unwrap(), Reason::NoChecks).await;
            loop_.command(LoopCommand::Stop).await;
        }

        loops::edit(&app, &app.admin, damaged.id, |_| Ok(loop_edit(json!({})))).await.unwrap();
        app.finish(damaged.fire_run().await, Reason::NoChecks).await;
    }
}

async fn a_loop_whose_state_cannot_be_read_is_paused_and_can_be_archived(app: TestApp) {
    let (damaged, healthy) = (listener(&app, &app.admin).await, listener(&app, &app.admin).await);
    app.execute(&format!("UPDATE loops SET state = '[' WHERE id = '{}'", damaged.id)).await;
    ping(&app, &app.admin).await;
    app.fan_out().await;
    assert_eq!([damaged.fires().await, healthy.fires().await], [["refused paused 1"], ["started admitted 1"]]);
    assert_eq!(damaged.state().await.status, LoopStatus::Paused);
    loops::retire(&app, &app.admin, damaged.id).await.unwrap();
}

async fn a_saved_entry_that_cannot_be_read_hides_no_other_and_can_be_replaced_or_deleted(app: TestApp) {
    let admin = &app.admin;
    for (kind, keys) in [(CatalogKind::Connection, json!({"type": "ntfy"})), (CatalogKind::Environment, json!({}))] {
        for name in ["deleted", "healthy", "replaced"] {
            entries::save(&app, admin, kind, name, keys.clone()).await.unwrap();
        }
        if kind == CatalogKind::Environment {
            app.create_loop(json!({"environment": "replaced"})).await;
        }
        app.execute(&format!("UPDATE catalog SET definition = 'x' WHERE kind = '{kind}' AND name <> 'healthy'")).await;
        app.create_loop(json!({})).await.fire_run().await;
        assert_eq!(entries::list(&app, admin, kind).await.unwrap().len(), 1);
        entries::delete(&app, admin, kind, "deleted").await.unwrap();
        entries::save(&app, admin, kind, "replaced", keys).await.unwrap();
        assert_eq!(entries::list(&app, admin, kind).await.unwrap().len(), 2);
    }
}

async fn a_loop_made_while_the_clock_was_ahead_hears_later_events(app: TestApp) {
    let made = listener(&app, &app.admin).await.id;
    let seconds = made.to_string().parse::<Uuid>().unwrap().get_timestamp().unwrap().to_unix().0;
    let ahead = Uuid::new_v7(Timestamp::from_unix(NoContext, seconds + 3600, 0));
    app.execute(&format!(
        "CREATE TABLE copied AS SELECT * FROM loops; UPDATE copied SET id = '{ahead}'; UPDATE loops SET name = NULL;
         INSERT INTO loops SELECT * FROM copied; UPDATE subscriptions SET loop_id = '{ahead}'"
    ))
    .await;

    let restarted = app.reopen().await;
    ping(&restarted, &app.admin).await;
    restarted.fan_out().await;
    let (run, _) = restarted.running().await.remove(0);
    assert_eq!(restarted.stored_run(run).await.loop_id, ahead.into());
}

async fn a_server_that_shuts_down_says_so(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    assert_eq!(health::check(&app).await.status, Status::Ok);
    app.begin_draining();
    assert_eq!(health::check(&app).await.status, Status::Draining);
    assert_eq!(verdict(&loop_.fire().await), "queued shutting_down");
    app.store.close().await;
    assert_eq!(health::check(&app).await.status, Status::Failing);
}

#[tokio::test]
async fn a_reconciler_goes_on_after_a_panic() {
    let app = TestApp::open(Database::Sqlite).await;
    let passes = Arc::new(AtomicU32::new(0));
    let counted = passes.clone();
    reconcilers::spawn(&app, "test", None, move |_| {
        let earlier = counted.fetch_add(1, SeqCst);
        async move { if earlier == 0 { panic!("the first pass has a bug") } else { Ok(None) } }
    });
    wait_until_async("there has been a second pass", async || passes.load(SeqCst), |count| *count > 1).await;
}
