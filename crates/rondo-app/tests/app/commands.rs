//! How a loop pauses, stops and ends, and what an edit does to the runs that it has.

use rondo_core::{
    fire::{FireReason, Verdict},
    loops::{LoopCommand, LoopStatus, Recheck},
    outcome::Reason,
};
use rondo_testkit::{TestApp, at, call_with, on_both};
use serde_json::json;

use crate::support::minutes;

on_both!(
    failures_in_a_row_pause_the_loop,
    nothing_starts_after_a_stop_and_the_server_looks_again,
    a_loop_ends_only_when_its_runs_have,
    a_loop_completes_when_its_total_time_has_passed,
    changed_limits_reach_what_is_queued_and_running,
    a_lowered_day_limit_spares_what_was_admitted_on_an_earlier_day,
);

async fn failures_in_a_row_pause_the_loop(app: TestApp) {
    let loop_ = app.create_loop(json!({"triggers": [{"every": "1m"}], "limits": {"failures": 3}})).await;
    let first_reasons = [Reason::AgentError, Reason::AgentError, Reason::NoChecks];
    let mut reasons = first_reasons.into_iter().chain(std::iter::repeat(Reason::AgentError));
    for now in minutes(10) {
        app.clock.set(now);
        for run in app.tick().await {
            app.finish(run, reasons.next().unwrap()).await;
        }
    }
    let state = loop_.through(&app.reopen().await).state().await;
    assert_eq!((state.status, state.finished_runs), (LoopStatus::Paused, 6));
    assert_eq!(state.status_reason.unwrap(), "3 runs in a row failed, the last with agent_error");
    assert_eq!(loop_.fires().await.last().unwrap(), "refused paused 4");
    assert_eq!(app.inbox().await, ["failed", "failed", "failed", "failed", "failed", "paused"]);
}

async fn nothing_starts_after_a_stop_and_the_server_looks_again(app: TestApp) {
    let loop_ = app.create_loop(json!({"triggers": [{"every": "10m"}]})).await;
    let running = app.tick().await[0];
    app.move_to("01T00:01");
    assert_eq!(loop_.fire().await.admission.verdict, Verdict::Queued);
    assert_eq!(loop_.command(LoopCommand::Stop).await, LoopStatus::Stopping);
    assert!(!loop_.state().await.receipt.unwrap().confirmed);
    assert!(matches!(app.running().await[..], [(_, Some(_))]));
    app.finish(running, Reason::Cancelled).await;

    let app = app.reopen().await;
    let loop_ = loop_.through(&app);
    loop_.edit(json!({"triggers": [{"every": "1m"}]})).await;
    assert_eq!(app.tick_at("02T00:00").await, []);
    assert_eq!(loop_.fire().await.admission.reason, FireReason::Ended);
    let state = loop_.state().await;
    assert_eq!(
        (state.status, state.status_by.as_deref(), state.finished_runs),
        (LoopStatus::Stopped, Some("admin"), 2)
    );
    let receipt = state.receipt.unwrap();
    assert_eq!((receipt.confirmed, receipt.queued_runs_cancelled), (true, 1));
    assert_eq!(receipt.recheck_due, Some(at("01T00:11")));
    assert_eq!(receipt.recheck, Some(Recheck { checked_at: at("02T00:00"), runs_since: 0, model_calls_since: 0 }));

    app.move_to("02T00:00:30");
    assert_eq!(loop_.command(LoopCommand::Resume).await, LoopStatus::Active);
    assert_eq!(app.tick_at("02T00:00:31").await, []);
    assert_eq!(app.tick_at("02T00:01").await.len(), 1);
    app.move_to("02T00:02");
    loop_.command(LoopCommand::Stop).await;
    let running = app.tick().await[0];
    app.move_to("02T00:03");
    app.finish(running, Reason::StopUnconfirmed).await;
    let unproven = loop_.state().await.receipt.unwrap();
    assert_eq!((unproven.confirmed, unproven.processes_left), (false, 1));
}

async fn a_loop_ends_only_when_its_runs_have(app: TestApp) {
    let cases = [
        (json!({}), Some(LoopCommand::Drain), 2, LoopStatus::Drained),
        (json!({"limits": {"total": {"runs": 2}}}), None, 2, LoopStatus::Completed),
        (json!({"until": ["nothing_to_do"]}), None, 1, LoopStatus::Completed),
    ];
    for (keys, command, expected_runs, end) in cases {
        let loop_ = app.create_loop(keys).await;
        loop_.fire().await;
        loop_.fire().await;
        if let Some(command) = command {
            loop_.command(command).await;
        }
        for _ in 0..expected_runs {
            assert_ne!(loop_.state().await.status, end);
            app.finish(app.tick().await[0], Reason::NoChange).await;
        }
        assert_eq!(app.tick().await, []);
        let state = loop_.state().await;
        assert_eq!((state.status, state.finished_runs), (end, 2));
    }
}

async fn a_loop_completes_when_its_total_time_has_passed(app: TestApp) {
    let loop_ = app.create_loop(json!({"limits": {"total": {"time": "1h"}}})).await;
    app.tick_at("01T00:59:59").await;
    assert_eq!(loop_.state().await.status, LoopStatus::Active);
    app.tick_at("01T01:00").await;
    assert_eq!(loop_.state().await.status, LoopStatus::Completed);
}

async fn changed_limits_reach_what_is_queued_and_running(app: TestApp) {
    let loop_ = app.create_loop(json!({"triggers": [{"every": "1h"}]})).await;
    app.tick().await;
    for _ in 0..3 {
        loop_.fire().await;
    }
    loop_.edit(json!({"limits": {"day": {"runs": 2}, "total": {"time": "2m"}}, "triggers": [{"every": "60m"}]})).await;
    app.tick_at("01T00:01").await;
    assert_eq!((loop_.state().await.finished_runs, loop_.fires().await.len()), (2, 4));

    loop_.command(LoopCommand::Drain).await;
    app.tick_at("01T00:02").await;
    let (_, halt) = app.running().await.remove(0);
    assert_eq!(halt.map(|ending| ending.reason), Some(Reason::Timeout));
    assert_eq!(loop_.state().await.finished_runs, 3);
}

async fn a_lowered_day_limit_spares_what_was_admitted_on_an_earlier_day(app: TestApp) {
    let app = app.reopen_with(|options| options.settings.capacity = 9).await;
    let loop_ = app.create_loop(json!({"concurrency": {"keys": ["{{ event.key }}"]}})).await;
    let fire = async |key: u8| loop_.call(&call_with(json!({"key": key}))).await.run_id.unwrap();
    app.move_to("01T23:00");
    fire(1).await;
    let waiting = fire(1).await;
    app.move_to("02T01:00");
    fire(2).await;
    fire(3).await;
    app.move_to("02T02:00");
    loop_.edit(json!({"limits": {"day": {"runs": 1}}})).await;
    assert_eq!(app.run(waiting).await.finished_at, None);
}
