//! What becomes of a fire: the concurrency modes, the limits on runs, and repeated calls.

use futures_util::future::join_all;
use rondo_app::{
    events::{self, NewEvent},
    fires::{FireCall, Via},
    identity::projects,
};
use rondo_core::{
    budget::{ProjectDay, ProjectLimits},
    events::{EventFacts, Subject},
    fire::{Fire, FireReason},
    loops::LoopCommand,
    outcome::{Outcome, Reason},
};
use rondo_store as store;
use rondo_testkit::{TestApp, TestLoop, call_with, loop_edit, on_both, verdict};
use serde_json::json;

use crate::support::fire_in_foreground;

on_both!(
    each_concurrency_mode_treats_a_busy_loop_in_its_own_way,
    debounce_joins_fires_and_replace_ends_earlier_runs,
    racing_fires_never_pass_the_days_runs,
    the_days_runs_are_counted_anew_at_midnight_in_the_loops_zone,
    a_projects_limit_is_shared_by_its_loops_and_by_no_others,
    a_pool_counts_the_runs_of_the_last_24_hours,
    an_issue_gets_only_so_many_runs_in_24_hours,
    a_run_that_is_cancelled_in_the_queue_uses_up_no_limit,
    a_low_disk_refuses_fires,
    racing_calls_with_one_idempotency_key_make_one_run,
    a_refusal_keeps_its_idempotency_key_unless_it_may_be_retried,
    a_call_by_trigger_needs_an_enabled_api_trigger,
);

/// Fires a loop, finishes the run if there is one, and gives the verdict.
async fn fire_and_finish(app: &TestApp, loop_: &TestLoop) -> String {
    let fire = loop_.fire().await;
    if let Some(run) = fire.run_id {
        app.finish(run, Reason::NoChecks).await;
    }
    verdict(&fire)
}

fn with_key(key: &str) -> FireCall {
    FireCall { idempotency_key: Some(key.into()), ..FireCall::default() }
}

async fn each_concurrency_mode_treats_a_busy_loop_in_its_own_way(app: TestApp) {
    let app = app.reopen_with(|options| (options.settings.capacity, options.settings.queue) = (99, 99)).await;
    let cases = [
        (None, ["queued busy", "queued busy"]),
        (Some("queue"), ["queued busy", "queued busy"]),
        (Some("join"), ["queued busy", "joined waiting"]),
        (Some("skip"), ["skipped busy", "skipped busy"]),
        (Some("skip_if_waiting"), ["queued busy", "skipped waiting"]),
        (Some("replace"), ["queued busy", "queued busy"]),
        (Some("allow"), ["started admitted", "started admitted"]),
    ];
    for (mode, expected) in cases {
        let loop_ = app.create_loop(json!({"concurrency": {"mode": mode}})).await;
        let first = loop_.fire_run().await;
        let second = loop_.fire().await;
        let third = loop_.fire().await;
        assert_eq!([verdict(&second), verdict(&third)], expected, "{mode:?}");
        assert_eq!(third.run_id.is_some() && third.run_id == second.run_id, mode == Some("join"), "{mode:?}");

        let is_halted = store::runs::halt_of(&mut app.read(), first).await.unwrap().is_some();
        assert_eq!(is_halted, mode == Some("replace"), "{mode:?}");
        if is_halted {
            assert_eq!(app.run(second.run_id.unwrap()).await.outcome, Some(Outcome::Stopped));
        }
    }
}

async fn debounce_joins_fires_and_replace_ends_earlier_runs(app: TestApp) {
    let loop_ = app.create_loop(json!({"concurrency": {"debounce": "10s", "mode": "replace"}})).await;
    for (time, payload) in [("01T00:00:00", "1"), ("01T00:00:09", "2")] {
        app.move_to(time);
        let call = FireCall { payload: Some(payload.into()), ..with_key(payload) };
        let first = loop_.call(&call).await;
        assert_eq!(loop_.call(&call).await, Fire { is_replay: true, ..first });
        assert_eq!(app.tick().await, []);
    }
    let run = app.tick_at("01T00:00:10").await[0];
    assert_eq!(store::runs::fires::payloads(&mut app.read(), run).await.unwrap(), ["1", "2"]);

    app.move_to("01T00:01");
    loop_.fire().await;
    assert_eq!(loop_.fires().await, ["queued debounce 1", "joined debounce 1", "queued debounce 1"]);
    assert_eq!(app.running().await, [(run, Some(Reason::Cancelled.because("a later fire replaced the run")))]);
}

async fn racing_fires_never_pass_the_days_runs(app: TestApp) {
    let apps = [app.reopen().await, app];
    let limits = json!({"day": {"runs": 3}});
    let fires = join_all((0..12).map(|n| fire_in_foreground(&apps[n % 2], &limits))).await;
    assert_eq!(fires.iter().filter(|fire| fire.run_id.is_some()).count(), 3);
    assert_eq!(fires.iter().filter(|fire| fire.admission.reason == FireReason::DayRuns).count(), 9);

    apps[0].move_to("02T00:00");
    assert_eq!(fire_in_foreground(&apps[0], &limits).await.admission.reason, FireReason::Admitted);
}

async fn the_days_runs_are_counted_anew_at_midnight_in_the_loops_zone(app: TestApp) {
    let in_utc = app.create_loop(json!({"limits": {"day": {"runs": 1}}})).await;
    let triggers = json!([{"cron": "0 0 1 6 *", "timezone": "Asia/Tokyo"}]);
    let in_tokyo = app.create_loop(json!({"limits": {"day": {"runs": 1}}, "triggers": triggers})).await;
    let started = "started admitted";
    let refused = "refused day_runs";
    let cases = [
        ("01T00:00", [started, started]),
        ("01T14:59:59.999", [refused, refused]),
        ("01T15:00", [refused, started]),
        ("01T23:59:59.999", [refused, refused]),
        ("02T00:00", [started, refused]),
    ];
    for (time, expected) in cases {
        app.move_to(time);
        assert_eq!([fire_and_finish(&app, &in_utc).await, fire_and_finish(&app, &in_tokyo).await], expected, "{time}");
    }
}

async fn a_projects_limit_is_shared_by_its_loops_and_by_no_others(app: TestApp) {
    let limits = ProjectLimits { day: ProjectDay { runs: Some(2), usd: None, tokens: None } };
    projects::save(&app, &app.admin, Some(app.admin.project), limits).await.unwrap();
    let one = app.create_loop(json!({})).await;
    let other = app.create_loop(json!({})).await;
    let elsewhere = app.create_loop_as(&app.other_project().await.caller, loop_edit(json!({}))).await;
    for loop_ in [&elsewhere, &one, &other, &elsewhere, &elsewhere] {
        assert_eq!(fire_and_finish(&app, loop_).await, "started admitted");
    }
    assert_eq!(fire_and_finish(&app, &one).await, "refused project_runs");
    app.move_to("02T00:00");
    assert_eq!(fire_and_finish(&app, &one).await, "started admitted");
}

async fn a_pool_counts_the_runs_of_the_last_24_hours(app: TestApp) {
    let keys = json!({"limits": {"pool": {"name": "shared", "runs": 1}}});
    let one = app.create_loop(keys.clone()).await;
    let other = app.create_loop(keys).await;
    app.move_to("01T12:00");
    assert_eq!(fire_and_finish(&app, &one).await, "started admitted");
    app.move_to("02T11:59");
    assert_eq!(fire_and_finish(&app, &other).await, "refused pool_runs");
    app.move_to("02T12:01");
    assert_eq!(fire_and_finish(&app, &other).await, "started admitted");
}

async fn an_issue_gets_only_so_many_runs_in_24_hours(app: TestApp) {
    let keys = json!({"triggers": {"on": "custom:issue.seen"}, "limits": {"day": {"runs_per_issue": 1}}});
    let loop_ = app.create_loop(keys).await;
    for (time, number) in [("01T12:00", 1), ("01T12:00", 2), ("02T11:59", 1), ("02T12:01", 1)] {
        app.move_to(time);
        let subject = Some(Subject::Issue { repo: "r".into(), number, title: String::new() });
        let facts = EventFacts { subject, ..EventFacts::default() };
        let event = NewEvent { name: "custom:issue.seen".into(), facts, ..NewEvent::default() };
        events::post(&app, &app.admin, event).await.unwrap();
        app.fan_out().await;
        for run in app.tick().await {
            app.finish(run, Reason::NoChecks).await;
        }
    }
    let started = "started admitted 1";
    assert_eq!(loop_.fires().await, [started, started, "refused issue_runs 1", started]);
}

async fn a_run_that_is_cancelled_in_the_queue_uses_up_no_limit(app: TestApp) {
    let loop_ = app.create_loop(json!({"limits": {"day": {"runs": 2}}})).await;
    loop_.fire().await;
    let queued = loop_.fire_run().await;
    assert_eq!(verdict(&loop_.fire().await), "refused day_runs");
    rondo_app::runs::cancel(&app, &app.admin, queued).await.unwrap();
    assert_eq!(verdict(&loop_.fire().await), "queued busy");
}

async fn a_low_disk_refuses_fires(app: TestApp) {
    let app = app.reopen_with(|options| options.settings.least_free_disk = u64::MAX).await;
    let loop_ = app.create_loop(json!({})).await;
    loop_.fire().await;
    assert_eq!(loop_.fires().await, ["refused low_disk 1"]);
}

async fn racing_calls_with_one_idempotency_key_make_one_run(app: TestApp) {
    let keys = json!({"concurrency": {"mode": "allow"}});
    let loop_ = app.create_loop(keys.clone()).await;
    let servers = [loop_.through(&app.reopen().await), loop_.clone()];
    let call = with_key("k");
    let fires = join_all((0..8).map(|n| servers[n % 2].call(&call))).await;
    assert_eq!(fires.iter().filter(|fire| !fire.is_replay).count(), 1);
    assert!(fires.iter().all(|fire| fire.id == fires[0].id && fire.run_id == fires[0].run_id));

    // The key alone decides, and it belongs to one loop.
    let changed = FireCall { idempotency_key: Some("k".into()), ..call_with(json!({"another": "payload"})) };
    assert!(loop_.call(&changed).await.is_replay);
    assert_eq!(loop_.fires().await, ["started admitted 1"]);
    assert!(!app.create_loop(keys).await.call(&call).await.is_replay);
}

async fn a_refusal_keeps_its_idempotency_key_unless_it_may_be_retried(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    let final_call = with_key("final");
    let retried_call = FireCall { may_retry_refusal: true, ..with_key("retried") };
    loop_.command(LoopCommand::Pause).await;
    assert_eq!(verdict(&loop_.call(&final_call).await), "refused paused");
    assert_eq!(verdict(&loop_.call(&retried_call).await), "refused paused");

    loop_.command(LoopCommand::Resume).await;
    assert_eq!(verdict(&loop_.call(&final_call).await), "refused paused");
    assert_eq!(verdict(&loop_.call(&retried_call).await), "started admitted");
    assert!(loop_.call(&retried_call).await.is_replay);
}

async fn a_call_by_trigger_needs_an_enabled_api_trigger(app: TestApp) {
    let loop_ = app.create_loop(json!({"triggers": [{"cron": "0 9 * * *"}]})).await;
    let call = FireCall { via: Via::Trigger, ..FireCall::default() };
    assert_eq!(verdict(&loop_.call(&call).await), "refused no_trigger");
    loop_.edit(json!({"triggers": ["api"]})).await;
    assert_eq!(verdict(&loop_.call(&call).await), "started admitted");
}
