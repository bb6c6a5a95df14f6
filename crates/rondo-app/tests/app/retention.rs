//! Old rows go, and the totals that they made stay.

use std::time::Duration;

use jiff::SignedDuration;
use rondo_app::{identity::orgs, reconcilers::reaper, runs};
use rondo_core::{outcome::Reason, page::Page};
use rondo_testkit::{TestApp, on_both, verdict};
use serde_json::json;

on_both!(
    old_calls_and_audit_entries_go_by_default_and_a_runs_record_stays,
    old_runs_go_when_the_operator_says_so_and_still_count_toward_the_loops_limits,
    an_old_run_stays_while_carried_work_may_need_its_lfs_objects,
);

async fn old_calls_and_audit_entries_go_by_default_and_a_runs_record_stays(app: TestApp) {
    let run = app.create_loop(json!({})).await.fire_run().await;
    for tokens in [100, 20, 3] {
        app.spend(run, tokens).await;
    }
    app.finish_with_summary(run, Reason::NoChecks, "kept").await;
    let record = json!(app.run(run).await);
    let audited = async || orgs::audit_log(&app, &app.admin, &Page::first(9)).await.unwrap().items.len();

    for (days, calls, has_audit) in [(89, 3, true), (2, 1, true), (310, 1, false)] {
        app.clock.advance(SignedDuration::from_hours(24 * days));
        reaper::expire_all(&app).await.unwrap();
        assert_eq!((app.execute("UPDATE model_calls SET id = id").await, audited().await > 0), (calls, has_audit));
        assert_eq!(json!(app.run(run).await), record);
    }
    assert_eq!(record["spend"]["calls"], 3);
}

async fn old_runs_go_when_the_operator_says_so_and_still_count_toward_the_loops_limits(app: TestApp) {
    let app = app.reopen_with(|options| options.settings.retention.records = Some(Duration::from_hours(48))).await;
    let loop_ = app.create_loop(json!({"limits": {"total": {"runs": 3}}})).await;
    let mut made = Vec::new();
    for time in ["01T00:00", "02T12:00"] {
        app.move_to(time);
        made.push(loop_.fire_run().await);
        app.spend(made[made.len() - 1], 1000).await;
        app.finish_with_summary(made[made.len() - 1], Reason::NoChecks, "done").await;
    }
    app.move_to("03T12:00");
    let totals = async || {
        let totals = runs::totals::since(&app, &app.admin, jiff::Timestamp::UNIX_EPOCH).await.unwrap();
        (totals.cost, totals.outcomes[0].runs)
    };
    let before = totals().await;
    reaper::expire_all(&app).await.unwrap();
    assert!(runs::view(&app, made[0]).await.is_err() && runs::view(&app, made[1]).await.is_ok());
    assert_eq!(std::fs::read_dir(app.data.0.join("artifacts")).unwrap().count(), 1);
    assert_eq!(totals().await, before);
    app.finish(loop_.fire_run().await, Reason::NoChecks).await;
    assert!(verdict(&loop_.fire().await).starts_with("refused"));
}

async fn an_old_run_stays_while_carried_work_may_need_its_lfs_objects(app: TestApp) {
    let app = app.reopen_with(|options| options.settings.retention.records = Some(Duration::from_hours(1))).await;
    let run = app.create_loop(json!({})).await.fire_run().await;
    app.finish_with_summary(run, Reason::NoChecks, "done").await;
    assert_eq!(app.execute("UPDATE artifacts SET name = 'lfs-objects/abc' WHERE kind = 'summary'").await, 1);
    // The run's carried patch has become a delta, which alone would not keep the run.
    let carried = "INSERT INTO artifacts (run_id, position, name, kind, bytes, made_by, folder, based_on)
        SELECT run_id, 9, 'carried.patch', 'patch', 1, made_by, folder, (SELECT id FROM loops) FROM artifacts
        WHERE kind = 'summary'";
    app.execute(carried).await;
    app.clock.advance(SignedDuration::from_hours(2));
    for has_kept_work in [1, 0] {
        app.execute(&format!("UPDATE loops SET has_kept_work = {has_kept_work}")).await;
        reaper::expire_all(&app).await.unwrap();
        assert_eq!(runs::view(&app, run).await.is_ok(), has_kept_work == 1);
    }
}
