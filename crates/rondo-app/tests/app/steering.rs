//! Messages and approvals: who may send them, what bad ones are answered, and how long a run waits.

use jiff::SignedDuration;
use rondo_app::{
    Error,
    identity::orgs,
    runs,
    steering::{
        approvals::{self, Decision},
        messages,
    },
};
use rondo_core::{
    fire::Fire,
    identity::access::{Denied, KeyScope, Visibility},
    ids::RunId,
    loops::{LoopCommand, edit::Edit},
    outcome::Reason,
    page::Page,
    run::{RunStatus, progress::Progress},
};
use rondo_testkit::{TestApp, TestLoop, loop_edit, on_both, verdict};
use serde_json::json;

use crate::support::{denied, fire_in_foreground, start_in_foreground};

on_both!(
    a_message_needs_the_scope_write_and_sight_of_the_loop,
    a_bad_or_repeated_message_gets_a_clear_answer,
    a_message_passes_admission_and_a_refused_one_is_kept,
    racing_messages_to_a_finished_run_start_one_run,
    a_message_that_comes_as_the_run_ends_starts_one_run,
    a_waiting_run_reminds_once_and_expires,
    waiting_runs_hold_no_place_but_are_bounded,
    of_racing_decisions_one_holds,
    no_fire_replaces_a_run_that_has_yet_to_take_a_message,
    a_loop_that_runs_no_agent_keeps_its_waiting_result_from_a_message,
    the_foreground_refuses_a_run_while_too_many_wait,
);

const APPROVE: Decision = Decision { is_approved: true, text: None, digest: None };
const REJECT: Decision = Decision { is_approved: false, ..APPROVE };

async fn say(app: &TestApp, run: RunId, text: &str) -> Fire {
    messages::send(app, &app.admin, run, text, None).await.unwrap()
}

async fn finished_run(app: &TestApp, loop_: &TestLoop) -> RunId {
    let run = loop_.fire_run().await;
    app.finish(run, Reason::AgentAsked).await;
    run
}

async fn waiting_run(app: &TestApp, loop_: &TestLoop) -> RunId {
    wait(app, loop_.fire_run().await).await
}

async fn wait(app: &TestApp, run: RunId) -> RunId {
    let progress = Progress { accepted: Some(Reason::NoChecks.because("so")), ..Progress::default() };
    assert!(runs::wait_for_approval(app, &app.stored_run(run).await, &progress, &[]).await.unwrap().is_none());
    run
}

async fn careful_loop(app: &TestApp) -> TestLoop {
    app.create_loop(json!({"deliver": {"approve": true}, "limits": {"day": {"runs": 99}}})).await
}

async fn a_message_needs_the_scope_write_and_sight_of_the_loop(app: TestApp) {
    let owner = app.member("owner").await.caller;
    let edit = Edit { visibility: Some(Visibility::Personal), ..loop_edit(json!({"deliver": {"approve": true}})) };
    let personal = waiting_run(&app, &app.create_loop_as(&owner, edit).await).await;
    let shared = waiting_run(&app, &careful_loop(&app).await).await;
    let firer = app.service(&[KeyScope::Read, KeyScope::Fire]).await.caller;
    let strangers = [
        (app.admin.clone(), personal),
        (app.member("other").await.caller, personal),
        (app.other_project().await.caller, shared),
        (app.other_org("other").await.caller, shared),
    ];
    for (caller, run) in &strangers {
        assert!(matches!(denied(messages::send(&app, caller, *run, "Hi", None).await), Denied::NotFound("run")));
        assert!(matches!(denied(approvals::decide(&app, caller, *run, APPROVE).await), Denied::NotFound("run")));
    }
    assert!(denied(messages::send(&app, &firer, shared, "Hi", None).await).to_string().contains("write"));
    assert!(denied(approvals::decide(&app, &firer, shared, APPROVE).await).to_string().contains("write"));

    messages::send(&app, &owner, personal, "Hi", None).await.unwrap();
    approvals::decide(&app, &owner, shared, REJECT).await.unwrap();
    let audit = json!(orgs::audit_log(&app, &app.admin, &Page::first(2)).await.unwrap().items);
    assert_eq!([&audit[1]["action"], &audit[0]["action"]], ["run.message", "run.reject"], "{audit}");
}

async fn a_bad_or_repeated_message_gets_a_clear_answer(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    let run = loop_.fire_run().await;
    for (text, cause) in [("\r\n ".to_owned(), "is empty"), ("x".repeat(65_537), "is over 64 KiB")] {
        assert!(denied(messages::send(&app, &app.admin, run, &text, None).await).to_string().contains(cause));
    }
    assert_eq!(verdict(&say(&app, run, "Yes").await), "joined unfinished");
    assert_eq!(verdict(&say(&app, run, "Yes\n").await), "joined repeated");
    let first = app.run(run).await.messages[0].id;
    rondo_store::runs::messages::mark_taken(&app.store, first, app.now()).await.unwrap();
    app.move_to("01T00:05");
    assert_eq!(verdict(&say(&app, run, "Yes").await), "joined unfinished");
    let with_key = async || messages::send(&app, &app.admin, run, "No", Some("once")).await.unwrap().id;
    let first = with_key().await;
    for count in 4..=100 {
        say(&app, run, &count.to_string()).await;
    }
    assert_eq!(with_key().await, first);
    assert_eq!(verdict(&say(&app, run, "More").await), "refused too_many_messages");
    assert_eq!(app.run(run).await.messages.len(), 100);
}

async fn a_message_passes_admission_and_a_refused_one_is_kept(app: TestApp) {
    let loop_ = app.create_loop(json!({"limits": {"day": {"runs": 1}}})).await;
    let run = finished_run(&app, &loop_).await;
    let mut refusals = vec![verdict(&say(&app, run, "Past the limit").await)];
    app.move_to("02T12:00");
    for command in [LoopCommand::Pause, LoopCommand::Stop, LoopCommand::Archive] {
        loop_.command(command).await;
        refusals.push(verdict(&say(&app, run, &format!("After {command:?}")).await));
    }
    assert_eq!(refusals, ["refused day_runs", "refused paused", "refused ended", "refused archived"]);
    let kept = app.run(run).await;
    assert_eq!(
        (kept.messages.iter().filter(|message| message.refusal.is_some()).count(), kept.continued_by),
        (4, None)
    );
}

async fn racing_messages_to_a_finished_run_start_one_run(app: TestApp) {
    let loop_ = app.create_loop(json!({"concurrency": {"mode": "allow"}})).await;
    let run = finished_run(&app, &loop_).await;
    assert_eq!(app.inbox().await, ["needs_input"]);
    let other = app.reopen().await;
    let (one, two) = tokio::join!(say(&app, run, "One"), say(&other, run, "Two"));
    let next = app.run(one.run_id.unwrap()).await;
    assert_eq!(app.inbox().await, [""; 0], "the question has been answered");
    assert_eq!((two.run_id, next.continues, next.messages.len()), (Some(next.id), Some(run), 2));
}

async fn a_message_that_comes_as_the_run_ends_starts_one_run(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    let run = loop_.fire_run().await;
    say(&app, run, "Late").await;
    app.finish(run, Reason::NoChecks).await;
    let other = app.reopen().await;
    let passes = tokio::join!(messages::take_up_all_stranded(&app), messages::take_up_all_stranded(&other));
    passes.0.and(passes.1).unwrap();
    let next = app.run(app.run(run).await.continued_by.unwrap()).await;
    assert_eq!((next.messages[0].text.as_str(), app.running().await.len()), ("Late", 1));

    // A run that fails before its agent begins must not start another, and so on for ever.
    app.finish(next.id, Reason::SetupFailed).await;
    messages::take_up_all_stranded(&app).await.unwrap();
    assert_eq!(app.running().await, []);
    let last = app.run(say(&app, run, "Again").await.run_id.unwrap()).await;
    assert_eq!(last.messages.iter().map(|message| message.text.as_str()).collect::<Vec<_>>(), ["Late", "Again"]);
}

async fn a_waiting_run_reminds_once_and_expires(app: TestApp) {
    let run = waiting_run(&app, &careful_loop(&app).await).await;
    for (hours, notices) in [(23, 1), (2, 2), (48, 2), (94, 2)] {
        app.clock.advance(SignedDuration::from_hours(hours));
        approvals::process_due(&app).await.unwrap();
        assert_eq!(app.inbox().await, vec!["needs_approval"; notices]);
    }
    // The time decides, even before the run has been ended.
    app.clock.advance(SignedDuration::from_hours(2));
    assert!(denied(approvals::decide(&app, &app.admin, run, APPROVE).await).to_string().contains("within 7d"));
    approvals::process_due(&app).await.unwrap();
    assert_eq!(app.run(run).await.reason, Some(Reason::ApprovalExpired));
}

async fn waiting_runs_hold_no_place_but_are_bounded(app: TestApp) {
    let loop_ = careful_loop(&app).await;
    let mut waiting = Vec::new();
    for _ in 0..20 {
        waiting.push(waiting_run(&app, &loop_).await);
    }
    let next = loop_.fire().await;
    assert_eq!((verdict(&next).as_str(), app.tick().await), ("queued too_many_waiting", vec![]));
    approvals::decide(&app, &app.admin, waiting[0], REJECT).await.unwrap();
    assert_eq!(app.tick().await, [next.run_id.unwrap()]);

    loop_.command(LoopCommand::Stop).await;
    for run in waiting {
        assert_eq!(app.run(run).await.status, RunStatus::Finished);
    }
}

async fn of_racing_decisions_one_holds(app: TestApp) {
    let loop_ = careful_loop(&app).await;
    let other = app.reopen().await;
    for second in [REJECT, APPROVE] {
        let run = waiting_run(&app, &loop_).await;
        let decided = tokio::join!(
            approvals::decide(&app, &app.admin, run, APPROVE),
            approvals::decide(&other, &app.admin, run, second)
        );
        assert!(
            matches!(
                decided,
                (Ok(()), Err(Error::Denied(Denied::Conflict(_)))) | (Err(Error::Denied(Denied::Conflict(_))), Ok(()))
            ),
            "{decided:?}"
        );
        app.finish(run, Reason::NoChecks).await;
    }
}

async fn no_fire_replaces_a_run_that_has_yet_to_take_a_message(app: TestApp) {
    let loop_ = app.create_loop(json!({"concurrency": {"mode": "replace"}})).await;
    let run = loop_.fire_run().await;
    say(&app, run, "Hi").await;
    assert_eq!((verdict(&loop_.fire().await).as_str(), app.running().await), ("queued busy", vec![(run, None)]));
}

async fn a_loop_that_runs_no_agent_keeps_its_waiting_result_from_a_message(app: TestApp) {
    let loop_ = app.create_loop(json!({"deliver": {"approve": true}, "until": "verified"})).await;
    let run = waiting_run(&app, &loop_).await;
    loop_.command(LoopCommand::Pause).await;
    assert_eq!(verdict(&say(&app, run, "Hi").await), "refused paused");
    loop_.command(LoopCommand::Resume).await;
    app.finish(loop_.fire_run().await, Reason::ChecksPassed).await;
    assert_eq!(say(&app, run, "Hi").await.run_id, None);
    approvals::decide(&app, &app.admin, run, APPROVE).await.unwrap();
}

async fn the_foreground_refuses_a_run_while_too_many_wait(app: TestApp) {
    let limits = json!({"day": {"runs": 99}});
    for _ in 0..20 {
        wait(&app, start_in_foreground(&app, &limits).await).await;
    }
    assert_eq!(verdict(&fire_in_foreground(&app, &limits).await), "refused too_many_waiting");
}
