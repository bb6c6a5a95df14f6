//! Why a run waits. For each reason that admission gives, the queue holds the run back until just that reason is gone.

use jiff::SignedDuration;
use rondo_app::{budget::backoffs, catalog::entries, runs};
use rondo_core::{
    catalog::CatalogKind,
    fire::{Fire, FireReason},
    ids::RunId,
    loops::LoopCommand,
    models::provider::Provider,
    outcome::Reason,
    run::{backoff::Backoff, progress::Progress},
};
use rondo_testkit::{TestApp, call_with, loop_edit, on_both, verdict};
use serde_json::json;

use crate::support::{REPO, connect_forge};

on_both!(
    the_queue_is_bounded_and_fair,
    keys_are_filled_from_the_payload_and_shared_between_loops,
    a_key_admits_as_many_runs_as_its_limit_and_only_holds_within_a_project,
    a_loops_runs_start_in_the_order_of_their_fires,
    a_run_waits_for_a_free_slot,
    a_run_waits_while_the_server_starts_none,
    a_queued_run_waits_out_a_pause,
    a_run_waits_until_there_is_room_for_its_pull_request,
    a_run_that_backs_off_frees_its_slot_and_goes_on_before_its_loops_later_runs,
    a_mended_cause_ends_only_the_backoffs_that_it_explains,
);

#[track_caller]
fn queued(fire: Fire, reason: &str) -> RunId {
    assert_eq!(verdict(&fire), format!("queued {reason}"));
    fire.run_id.unwrap()
}

/// Puts a running run back in the queue for ten minutes.
async fn back_off(app: &TestApp, run: RunId, reason: Reason) {
    let provider = (reason != Reason::ForgeUnavailable).then_some(Provider::Openai);
    let backoff = Backoff { provider, cause: None, reason, until: app.now() + SignedDuration::from_mins(10) };
    runs::queue::back_off(app, &app.stored_run(run).await, &Progress::default(), &backoff).await.unwrap();
}

async fn the_queue_is_bounded_and_fair(app: TestApp) {
    let greedy = app.create_loop(json!({"concurrency": {"mode": "allow"}})).await;
    let modest = app.create_loop(json!({})).await;
    for _ in 0..6 {
        greedy.fire().await;
    }
    let last = modest.fire_run().await;
    assert_eq!(greedy.fire().await.admission.reason, FireReason::QueueFull);
    app.finish(app.tick().await[0], Reason::NoChecks).await;
    assert_eq!(app.tick().await[1], last);
}

async fn keys_are_filled_from_the_payload_and_shared_between_loops(app: TestApp) {
    let keys = json!({"concurrency": {"keys": ["deploy-{{ event.to.name }}"]}});
    let one = app.create_loop(keys.clone()).await;
    let other = app.create_loop(keys).await;
    let deploy = |to: &str| call_with(json!({"to": {"name": to}}));
    let first = one.call(&deploy("a")).await;
    let waiting = queued(other.call(&deploy("a")).await, "busy");
    let apart = one.call(&deploy("b")).await;
    assert_eq!([verdict(&first), verdict(&apart)], ["started admitted"; 2]);

    app.finish(apart.run_id.unwrap(), Reason::NoChecks).await;
    assert_eq!(app.tick().await, [first.run_id.unwrap()]);
    app.finish(first.run_id.unwrap(), Reason::NoChecks).await;
    assert_eq!(app.tick().await, [waiting]);
}

async fn a_key_admits_as_many_runs_as_its_limit_and_only_holds_within_a_project(app: TestApp) {
    let app = app.reopen_with(|options| options.settings.capacity = 9).await;
    let keys = json!({"concurrency": {"keys": [{"key": "deploy", "limit": 2}]}});
    let mut runs = Vec::new();
    for _ in 0..5 {
        runs.push(app.create_loop(keys.clone()).await.fire_run().await);
    }
    assert_eq!(app.tick().await, runs[..2]);

    // One pass of the queue must count the runs that it starts itself.
    app.finish(runs[0], Reason::NoChecks).await;
    app.finish(runs[1], Reason::NoChecks).await;
    assert_eq!(app.tick().await, runs[2..4]);

    let elsewhere = app.create_loop_as(&app.other_project().await.caller, loop_edit(keys)).await;
    assert_eq!(verdict(&elsewhere.fire().await), "started admitted");
}

async fn a_loops_runs_start_in_the_order_of_their_fires(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    let first = loop_.fire_run().await;
    let second = queued(loop_.fire().await, "busy");
    app.finish(first, Reason::NoChecks).await;

    // Nothing is running, but a new fire may not overtake the run that the queue has yet to start.
    let third = queued(loop_.fire().await, "busy");
    assert_eq!(app.tick().await, [second]);
    app.finish(second, Reason::NoChecks).await;
    assert_eq!(app.tick().await, [third]);
}

async fn a_run_waits_for_a_free_slot(app: TestApp) {
    let loop_ = app.create_loop(json!({"concurrency": {"mode": "allow"}})).await;
    let running = [loop_.fire_run().await, loop_.fire_run().await];
    let waiting = queued(app.create_loop(json!({})).await.fire().await, "no_capacity");
    assert_eq!(app.tick().await, running);
    app.finish(running[0], Reason::NoChecks).await;
    assert_eq!(app.tick().await, [running[1], waiting]);
}

async fn a_run_waits_while_the_server_starts_none(app: TestApp) {
    app.set_starts_runs(false);
    let waiting = queued(app.create_loop(json!({})).await.fire().await, "no_capacity");
    assert_eq!(app.tick().await, []);
    assert_eq!(app.reopen().await.tick().await, [waiting]);
}

async fn a_queued_run_waits_out_a_pause(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    let running = loop_.fire_run().await;
    let waiting = queued(loop_.fire().await, "busy");
    loop_.command(LoopCommand::Pause).await;
    assert_eq!(app.running().await, [(running, None)]);
    app.finish(running, Reason::NoChecks).await;
    assert_eq!(app.tick_at("02T00:00").await, []);
    loop_.command(LoopCommand::Resume).await;
    assert_eq!(app.tick().await, [waiting]);
}

async fn a_run_waits_until_there_is_room_for_its_pull_request(app: TestApp) {
    connect_forge(&app).await;
    let keys =
        json!({"repos": REPO, "concurrency": {"mode": "allow"}, "deliver": {"as": "pull_request", "max_open": 1}});
    let loop_ = app.create_loop(keys).await;
    let first = loop_.fire_run().await;
    let second = queued(loop_.fire().await, "too_many_open");
    let third = queued(loop_.fire().await, "too_many_open");
    assert_eq!(app.tick().await, [first]);
    app.finish(first, Reason::NoChange).await;
    assert_eq!(app.tick().await, [second]);
    loop_.edit(json!({"deliver": {"max_open": 2}})).await;
    assert_eq!(app.tick().await, [second, third]);
}

async fn a_run_that_backs_off_frees_its_slot_and_goes_on_before_its_loops_later_runs(app: TestApp) {
    let app = app.reopen_with(|options| options.settings.capacity = 1).await;
    let loop_ = app.create_loop(json!({"concurrency": {"mode": "allow"}})).await;
    let first = loop_.fire_run().await;
    back_off(&app, first, Reason::RateLimited).await;
    let later = queued(loop_.fire().await, "no_capacity");

    let others = app.create_loop(json!({})).await.fire_run().await;
    assert_eq!(app.tick().await, [others]);
    app.finish(others, Reason::NoChecks).await;
    assert_eq!(app.tick_at("01T00:09:59").await, []);
    assert_eq!(app.tick_at("01T00:10").await, [first]);
    assert_eq!(app.run(first).await.backoff, None);
    app.finish(first, Reason::NoChecks).await;
    assert_eq!(app.tick().await, [later]);
}

async fn a_mended_cause_ends_only_the_backoffs_that_it_explains(app: TestApp) {
    let app = app.reopen_with(|options| options.settings.capacity = 9).await;
    let mut runs = Vec::new();
    for reason in [Reason::KeyRejected, Reason::ForgeUnavailable, Reason::RateLimited] {
        let run = app.create_loop(json!({})).await.fire_run().await;
        back_off(&app, run, reason).await;
        runs.push(run);
    }
    let elsewhere = app.other_project().await.caller;
    entries::save(&app, &elsewhere, CatalogKind::Connection, "push", json!({"type": "ntfy"})).await.unwrap();
    assert_eq!(app.tick().await, []);

    backoffs::retry_rejected_keys(&app).await.unwrap();
    assert_eq!(app.tick().await, runs[..1]);
    connect_forge(&app).await;
    assert_eq!(app.tick().await, runs[..2]);
}
