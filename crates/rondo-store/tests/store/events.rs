//! Events, notices and pull requests in both databases, on a clock that the test moves.

use jiff::SignedDuration;
use rondo_core::{
    access::Denied,
    events::{Facts, Trust},
    ids::{ProjectId, RunId},
    pulls::{Check, CheckState, PullState, Sighting},
    run::Reason,
};
use rondo_store::{Claim, NewEvent, Offer, Page, Shelf, Store, Unsent};
use serde_json::json;

use crate::{
    on_both,
    served::{ROOM, Served, admin, at},
};

on_both!(
    a_label_that_comes_both_ways_fires_once_and_one_that_is_added_again_fires_again,
    the_cap_skips_slots_and_a_refused_round_is_recorded_once,
    failures_are_told_with_a_cooldown_and_a_quiet_loop_is_overdue_once,
    a_message_is_tried_for_a_day_and_then_given_up,
);

const REPO: &str = "https://forge.example.com/acme/app";

async fn on_a_forge(store: &Store, mut keys: serde_json::Value) -> Served {
    let admin = admin(store).await;
    let forge = json!({"type": "gitea", "url": "https://forge.example.com", "token": "made-up"});
    store.shelve(&admin, Shelf::Connection, "forge", forge, at("01T00:00")).await.unwrap();
    keys["repos"] = REPO.into();
    Served::of(store, admin, keys).await
}

async fn a_label_that_comes_both_ways_fires_once_and_one_that_is_added_again_fires_again([store, _]: [Store; 2]) {
    let served = on_a_forge(&store, json!({"triggers": {"on": "gitea:issues.labeled"}})).await;
    let labeled = |id: &str, number: u64, time: &str| {
        let payload = json!({"issue": {"number": number, "updated_at": at(time)}, "label": {"name": "fix"}});
        let facts = Facts::of_forge("issues.labeled", &payload, REPO.into());
        NewEvent { name: "gitea:issues.labeled".into(), delivery: Some(id.into()), payload, facts }
    };
    let now = at("01T09:00");
    let watch = store.due_watches(at("01T00:00")).await.unwrap().remove(0);
    store.receive_hook(ProjectId(1), "forge", labeled("hook", 1, "01T08:00:00"), now).await.unwrap();
    for _ in 0..2 {
        let polled =
            vec![labeled("a", 1, "01T08:00:01"), labeled("b", 1, "01T08:00:30"), labeled("c", 2, "01T08:00:30")];
        store.record_poll(&watch, "forge", polled, now).await.unwrap();
    }
    assert_eq!(store.fan_out(&ROOM, now).await.unwrap(), None);
    for event in store.unvetted(now).await.unwrap() {
        store.record_trust(&event, Ok(Trust::Writer)).await.unwrap();
    }
    while store.fan_out(&ROOM, now).await.unwrap().is_some() {}
    assert_eq!(served.fires().await, ["started admitted 1", "queued busy 1", "started admitted 1"]);

    store.expire_by_age(now + SignedDuration::from_hours(31 * 24)).await.unwrap();
    assert!(store.events(&served.admin, &Page::first(9)).await.unwrap().items.is_empty());
}

async fn the_cap_skips_slots_and_a_refused_round_is_recorded_once([store, _]: [Store; 2]) {
    let deliver = json!({"as": "pull_request", "max_open": 1});
    let served =
        on_a_forge(&store, json!({"triggers": {"every": "1h"}, "deliver": deliver, "limits": {"day": {"runs": 1}}}))
            .await;
    let now = at("01T00:00");
    let offer = Offer { repo: REPO, target: "main", parent: "p", fingerprint: "f", branch: "b", title: "t" };
    let run = store.stored_run(served.tick(now).await[0]).await.unwrap();
    let Claim::Own(pull) = store.claim_pull(&run, &offer, now).await.unwrap() else { panic!("it is the first") };
    store.record_push(pull.id, run.id, (7, "url"), "base", now).await.unwrap();
    served.finish(run.id, Reason::ChecksPassed, now).await;
    served.tick(at("01T01:00")).await;

    let failed =
        Check { name: "ci".into(), state: CheckState::Failed, url: String::new(), output: String::new(), job: None };
    let seen = Sighting { head: "head".into(), checks: vec![failed], reviews: vec![] };
    for time in ["01T01:10", "01T01:20", "02T00:10", "02T00:20"] {
        store.follow_up(&store.due_pulls(at(time)).await.unwrap()[0], &seen, &ROOM, at(time)).await.unwrap();
    }
    assert_eq!(
        served.fires().await,
        ["started admitted 1", "skipped too_many_open 1", "refused day_runs 1", "started admitted 1"]
    );

    store.record_pull_state(pull.id, PullState::Merged, now).await.unwrap();
    let (pulls, totals) = store.pulls(&served.admin, served.id, &Page::first(9)).await.unwrap();
    assert_eq!((pulls.items[0].rounds, totals.merged, store.due_pulls(at("09T00:00")).await.unwrap().len()), (1, 1, 0));
}

async fn failures_are_told_with_a_cooldown_and_a_quiet_loop_is_overdue_once([store, _]: [Store; 2]) {
    let admin = admin(&store).await;
    store.shelve(&admin, Shelf::Connection, "push", json!({"type": "ntfy"}), at("01T00:00")).await.unwrap();
    let served = Served::of(&store, admin, json!({"limits": {"overdue": "1h"}, "notify": "ntfy:loops"})).await;
    for time in ["01T00:00", "01T00:01", "01T00:02", "01T00:06"] {
        let run: RunId = served.fire(at(time)).await.run_id.unwrap();
        served.finish(run, Reason::AgentError, at(time)).await;
    }
    for time in ["01T00:59", "01T01:00", "01T05:00"] {
        served.tick(at(time)).await;
    }
    assert_eq!(served.notices().await, ["failed", "failed", "failed", "failed", "overdue"]);
    let notices = store.notices(&served.admin, true, &Page::first(9)).await.unwrap().items;
    assert_eq!(notices.iter().map(|notice| notice.messages.len()).collect::<Vec<_>>(), [1, 1, 0, 0, 1]);
    assert_eq!(notices[0].notice.created_at, at("01T01:00"));
}

async fn a_message_is_tried_for_a_day_and_then_given_up([store, _]: [Store; 2]) {
    let admin = admin(&store).await;
    let mut now = at("01T00:00");
    store.shelve(&admin, Shelf::Connection, "push", json!({"type": "ntfy"}), now).await.unwrap();
    let served = Served::of(&store, admin, json!({"notify": "ntfy:loops"})).await;
    served.finish(served.fire(now).await.run_id.unwrap(), Reason::ChecksPassed, now).await;
    while let (due, next) = store.due_messages(now).await.unwrap()
        && (next.is_some() || !due.is_empty())
    {
        assert!(served.notices().await.is_empty());
        for message in due {
            store
                .record_try(&message, Err(Unsent::ForNow { cause: "down".into(), wait: SignedDuration::ZERO }), now)
                .await
                .unwrap();
        }
        now = next.unwrap_or(now);
    }
    assert!(now > at("02T00:00") && served.notices().await == ["verified"]);
}

/// Only on SQLite, as it takes thousands of transactions.
#[tokio::test]
async fn a_flood_is_refused_and_counted_until_the_next_minute() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let store = Store::sqlite(&folder.path().join("rondo.db"), crate::cipher()).await.unwrap();
    let send = async |time: &str| {
        let event = NewEvent { name: "source:alerts.webhook".into(), ..NewEvent::default() };
        store.receive_hook(ProjectId(1), "source:alerts", event, at(time)).await
    };
    for _ in 0..6000 {
        send("01T00:00:00").await.unwrap();
    }
    for _ in 0..2 {
        assert!(matches!(send("01T00:00:59").await.unwrap_err().downcast(), Ok(Denied::TooOften(_))));
    }
    send("01T00:01:00").await.unwrap();
    assert_eq!(store.refused_events(&admin(&store).await).await.unwrap(), [("source:alerts".to_owned(), 2)]);
}
