//! What the first page reads: the totals of a period, and what each run leaves for a person to do.

use jiff::Timestamp;
use rondo_app::runs::{
    search::{self, Direction, Query, Show},
    todos, totals,
};
use rondo_core::{ids::RunId, money::Usd, outcome::Reason};
use rondo_testkit::{TestApp, at, on_both};
use serde_json::json;

on_both!(
    a_nights_total_is_the_sum_of_its_runs_whatever_their_loops_zones,
    what_a_run_leaves_to_do_ends_when_it_is_dealt_with,
    paging_and_stepping_meet_each_run_once,
    runs_from_before_there_were_listings_are_listed_and_summed,
);

async fn found(app: &TestApp, query: Query<'_>) -> Vec<RunId> {
    search::find(app, &app.admin, query, None, Direction::Older, 100).await.unwrap().ids
}

async fn a_nights_total_is_the_sum_of_its_runs_whatever_their_loops_zones(app: TestApp) {
    let western = json!({"triggers": {"cron": "0 0 29 2 *", "timezone": "America/Los_Angeles"}});
    let loops = [app.create_loop(json!({})).await, app.create_loop(western).await];
    let mut sum = Usd(0);
    for (index, time) in ["01T17:59", "01T18:00", "01T23:00", "02T01:00", "02T06:59"].into_iter().enumerate() {
        app.move_to(time);
        let run = loops[index % 2].fire_run().await;
        app.spend(run, 250_000).await;
        app.finish(run, Reason::NoChecks).await;
        sum.0 += if index > 0 { app.run(run).await.spend.usd.unwrap().0 } else { 0 };
    }
    let night = totals::since(&app, &app.admin, at("01T18:00")).await.unwrap();
    assert_eq!((night.cost.usd, night.outcomes[0].runs, sum), (sum, 4, Usd::dollars(1)));
    assert_eq!(night.costliest.iter().map(|group| group.cost.usd.0).sum::<u64>(), sum.0);
    let halves = totals::over_time(&app, &app.admin, &["01T18:00", "02T00:00", "02T07:00"].map(at)).await.unwrap();
    assert_eq!(halves.iter().map(|half| half.runs).collect::<Vec<_>>(), [2, 2]);
}

async fn what_a_run_leaves_to_do_ends_when_it_is_dealt_with(app: TestApp) {
    let mut runs = Vec::new();
    let mut loops = Vec::new();
    for reason in [Reason::AgentAsked, Reason::ChecksFailed, Reason::ChecksFailed] {
        let loop_ = app.create_loop(json!({})).await;
        runs.insert(0, loop_.fire_run().await);
        app.finish_with_summary(runs[0], reason, "Which port?").await;
        loops.insert(0, loop_);
    }
    let to_review = Query { show: Show::ToReview, ..Query::default() };
    assert_eq!(found(&app, to_review).await, runs);
    assert_eq!(found(&app, Query { since: Some(at("09T00:00")), ..to_review }).await, [runs[2]]);

    todos::dismiss(&app, &app.admin, runs[0], false).await.unwrap();
    app.finish(loops[1].fire_run().await, Reason::NoChange).await;
    assert_eq!(found(&app, to_review).await, [runs[2]]);

    let stranger = app.other_org("other").await.caller;
    todos::dismiss(&app, &stranger, runs[2], false).await.unwrap_err();
    assert_eq!(search::find(&app, &stranger, to_review, None, Direction::Older, 9).await.unwrap().ids, []);
}

async fn paging_and_stepping_meet_each_run_once(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    for summary in ["100% of É_s", "other", "100 of éxs", "other", "other"] {
        app.finish_with_summary(loop_.fire_run().await, Reason::NoChecks, summary).await;
    }
    loop_.fire_run().await;
    loop_.fire_run().await;
    let all = found(&app, Query::default()).await;
    assert_eq!(all.len(), 7);
    for pair in all.windows(2) {
        for (from, direction, next) in [(pair[0], Direction::Older, pair[1]), (pair[1], Direction::Newer, pair[0])] {
            let found = search::find(&app, &app.admin, Query::default(), Some(from), direction, 1).await.unwrap();
            assert_eq!(found.ids, [next]);
        }
    }
    assert_eq!(found(&app, Query { text: "é_S 100%", ..Query::default() }).await, [all[6]]);
}

async fn runs_from_before_there_were_listings_are_listed_and_summed(app: TestApp) {
    let run = app.create_loop(json!({})).await.fire_run().await;
    app.spend(run, 250_000).await;
    app.finish(run, Reason::ChecksFailed).await;
    for sql in ["DELETE FROM run_listings", "DELETE FROM run_totals", "INSERT INTO unlisted_runs SELECT id FROM runs"] {
        app.execute(sql).await;
    }
    while todos::list_earlier(&app).await.unwrap() {}
    assert_eq!(found(&app, Query { show: Show::ToReview, ..Query::default() }).await, [run]);
    let totals = totals::since(&app, &app.admin, Timestamp::UNIX_EPOCH).await.unwrap();
    assert_eq!(totals.cost.usd, app.run(run).await.spend.usd.unwrap());
}
