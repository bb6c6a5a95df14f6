//! When a schedule fires, and what becomes of the slots that it cannot use.

use jiff::{SignedDuration, Timestamp};
use rondo_app::{loops, reconcilers::scheduler};
use rondo_core::{identity::access::Denied, loops::LoopCommand, outcome::Reason};
use rondo_testkit::{TestApp, TestLoop, at, loop_edit, on_both};
use serde_json::json;

use crate::support::{denied, minutes};

on_both!(
    a_long_run_leaves_no_backlog,
    a_slot_is_claimed_once_by_two_servers_and_a_clock_that_jumps_back,
    a_slot_is_caught_up_or_recorded_as_missed,
    a_daily_slot_fires_once_on_the_nights_when_clocks_change,
    weekdays_count_from_sunday_as_0_or_7,
    an_interval_keeps_its_phase_through_late_passes_and_other_edits,
    the_scheduler_says_when_it_next_has_work,
    the_slots_of_a_pause_are_refused_and_not_made_up_for,
    a_one_off_time_fires_once_and_one_that_has_passed_is_refused,
    a_one_off_time_that_the_server_slept_through_is_missed,
    each_of_a_loops_schedules_fires_and_a_disabled_one_does_not,
);

/// Runs a pass at each time, and finishes the runs that it starts.
async fn pass_at(app: &TestApp, times: &[&str]) {
    for time in times {
        for run in app.tick_at(time).await {
            app.finish(run, Reason::NoChecks).await;
        }
    }
}

/// Lists the slots that have made a run.
async fn slots_with_a_run(loop_: &TestLoop) -> Vec<Timestamp> {
    loop_.fire_records().await.iter().filter(|fire| fire.run_id.is_some()).filter_map(|fire| fire.slot).collect()
}

/// Lists the times at which a run starts, for a schedule that is saved at `from` and looked at every half hour.
async fn starts(app: &TestApp, cron: &str, zone: &str, from: &str, hours: i64) -> Vec<String> {
    app.clock.set(from.parse().unwrap());
    let loop_ = app.create_loop(json!({})).await;
    loop_.edit(json!({"triggers": [{"cron": cron, "timezone": zone}]})).await;
    let mut started = Vec::new();
    for _ in 0..2 * hours {
        for run in app.tick().await {
            app.finish(run, Reason::NoChecks).await;
            started.push(app.now().to_string());
        }
        app.clock.advance(SignedDuration::from_mins(30));
    }
    loop_.command(LoopCommand::Stop).await;
    started
}

async fn a_long_run_leaves_no_backlog(app: TestApp) {
    let loop_ = app.create_loop(json!({"triggers": [{"every": "1m"}]})).await;
    for now in minutes(9) {
        app.clock.set(now);
        assert_eq!(app.tick().await.len(), 1);
    }
    assert_eq!(loop_.fires().await, ["started admitted 1", "skipped busy 8"]);
}

async fn a_slot_is_claimed_once_by_two_servers_and_a_clock_that_jumps_back(app: TestApp) {
    let other = app.reopen().await;
    let loop_ = app.create_loop(json!({"triggers": [{"cron": "15 8 * * *"}], "concurrency": {"mode": "allow"}})).await;
    app.move_to("01T08:15");
    tokio::join!(app.tick(), other.tick());
    for time in ["01T08:45", "01T08:14", "01T08:15"] {
        other.tick_at(time).await;
    }
    assert_eq!(loop_.fires().await, ["started admitted 1"]);
}

async fn a_slot_is_caught_up_or_recorded_as_missed(app: TestApp) {
    let daily = app.create_loop(json!({"triggers": [{"cron": "37 12 * * *", "catch_up": "10m"}]})).await;
    pass_at(&app, &["01T12:38"]).await;
    assert_eq!(app.tick_at("02T22:00").await, []);
    assert_eq!(daily.fires().await, ["started admitted 1", "missed too_late 1"]);
    let late = daily.fire_records().await.remove(0);
    assert_eq!((late.slot, late.created_at), (Some(at("01T12:37")), at("01T12:38")));

    app.move_to("01T00:00");
    let frequent = app.create_loop(json!({"triggers": [{"cron": "* * * * *"}]})).await;
    app.tick_at("08T00:00:30").await;
    assert_eq!(frequent.fires().await, ["missed too_late 10080", "started admitted 1"]);
}

async fn a_daily_slot_fires_once_on_the_nights_when_clocks_change(app: TestApp) {
    let zone = "America/New_York";
    assert_eq!(starts(&app, "30 1 * * *", zone, "2026-11-01T04:00Z", 25).await, ["2026-11-01T05:30:00Z"]);
    assert_eq!(starts(&app, "0 * * * *", zone, "2026-11-01T04:00Z", 25).await.len(), 25);
    assert_eq!(starts(&app, "30 2 * * *", zone, "2027-03-14T05:00Z", 23).await, ["2027-03-14T07:00:00Z"]);
}

async fn weekdays_count_from_sunday_as_0_or_7(app: TestApp) {
    let saturday = "2026-05-09T00:00Z";
    for (days, expected) in [("1-5", "10T23"), ("0", "09T23"), ("7", "09T23"), ("SUN", "09T23")] {
        let started = starts(&app, &format!("0 7 * * {days}"), "Asia/Taipei", saturday, 48).await;
        assert_eq!(started, [format!("2026-05-{expected}:00:00Z")], "{days}");
    }
}

async fn an_interval_keeps_its_phase_through_late_passes_and_other_edits(app: TestApp) {
    app.move_to("01T00:03");
    let loop_ = app.create_loop(json!({"triggers": [{"every": "10m", "catch_up": "5m"}]})).await;
    pass_at(&app, &["01T00:03", "01T00:12:59", "01T00:17"]).await;
    loop_.edit(json!({"description": "The schedule is the same."})).await;
    pass_at(&app, &["01T00:17", "01T00:23"]).await;
    assert_eq!(slots_with_a_run(&loop_).await, ["01T00:03", "01T00:13", "01T00:23"].map(at));

    // Another period is another schedule, which starts at the edit.
    app.move_to("01T00:25");
    loop_.edit(json!({"triggers": [{"every": "1h"}]})).await;
    pass_at(&app, &["01T00:25", "01T00:33", "01T01:25"]).await;
    assert_eq!(slots_with_a_run(&loop_).await[3..], ["01T00:25", "01T01:25"].map(at));
}

async fn the_scheduler_says_when_it_next_has_work(app: TestApp) {
    assert_eq!(scheduler::process_due(&app).await.unwrap(), None);
    app.create_loop(json!({"triggers": [{"cron": "0 9 * * *"}]})).await;
    app.create_loop(json!({"triggers": [{"cron": "0 9 * * *", "timezone": "Europe/Berlin"}]})).await;
    assert_eq!(scheduler::process_due(&app).await.unwrap(), Some(at("01T08:00")));
    pass_at(&app, &["01T08:00"]).await;
    assert_eq!(scheduler::process_due(&app).await.unwrap(), Some(at("01T09:00")));
}

async fn the_slots_of_a_pause_are_refused_and_not_made_up_for(app: TestApp) {
    let loop_ = app.create_loop(json!({"triggers": [{"every": "1h"}]})).await;
    pass_at(&app, &["01T00:00"]).await;
    loop_.command(LoopCommand::Pause).await;
    pass_at(&app, &["01T01:00", "01T02:00", "01T03:00"]).await;
    app.move_to("01T03:01");
    loop_.command(LoopCommand::Resume).await;
    pass_at(&app, &["01T03:01", "01T04:00"]).await;
    assert_eq!(loop_.fires().await, ["started admitted 1", "refused paused 3", "started admitted 1"]);
    assert_eq!(slots_with_a_run(&loop_).await, ["01T00:00", "01T04:00"].map(at));
}

async fn a_one_off_time_fires_once_and_one_that_has_passed_is_refused(app: TestApp) {
    let keys = json!({"triggers": [{"at": "2027-01-02T09:00", "timezone": "Asia/Tokyo"}]});
    let loop_ = app.create_loop(keys.clone()).await;
    pass_at(&app, &["01T23:59:59", "02T00:00", "02T00:00", "03T00:00"]).await;
    loop_.edit(json!({"description": "Its time has passed, which holds up no edit."})).await;
    pass_at(&app, &["03T00:00"]).await;
    assert_eq!(loop_.fires().await, ["started admitted 1"]);
    assert_eq!(slots_with_a_run(&loop_).await, [at("02T00:00")]);

    let refused = denied(loops::create(&app, &app.admin, loop_edit(keys)).await.map(drop));
    assert!(matches!(&refused, Denied::Invalid(problems) if problems[0].message == "it can never fire"), "{refused}");
}

async fn a_one_off_time_that_the_server_slept_through_is_missed(app: TestApp) {
    let due_at_nine = |catch_up| json!({"triggers": [{"at": "2027-01-01T09:00:00Z", "catch_up": catch_up}]});
    let strict = app.create_loop(due_at_nine("59m")).await;
    let lenient = app.create_loop(due_at_nine("1h")).await;
    pass_at(&app.reopen().await, &["01T10:00", "02T09:00"]).await;
    assert_eq!(strict.fires().await, ["missed too_late 1"]);
    assert_eq!(lenient.fires().await, ["started admitted 1"]);
}

async fn each_of_a_loops_schedules_fires_and_a_disabled_one_does_not(app: TestApp) {
    let triggers = json!([{"cron": "0 6 * * *"}, {"cron": "0 12 * * *", "enabled": false}, {"cron": "0 18 * * *"}]);
    let loop_ = app.create_loop(json!({"triggers": triggers})).await;
    pass_at(&app, &["01T06:00", "01T12:00", "01T18:00"]).await;
    assert_eq!(loop_.fires().await.len(), 2);
    assert_eq!(slots_with_a_run(&loop_).await, ["01T06:00", "01T18:00"].map(at));
}
