//! Served loops, on a clock that the test moves. The second store stands for a restarted or second server.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    access::Caller,
    admission::{Fire, FireReason, Verdict},
    budget::{Ask, Usage},
    charge::Charge,
    definition::Provider,
    edit::Edit,
    ids::{LoopId, RunId},
    loops::{LoopStatus, Order, Recheck, State},
    run::Reason,
};
use rondo_store::{Call, Page, Room, Secret, Store};
use serde_json::{Value, json};

use crate::{PRICE, ended, granted, on_both};

on_both!(
    f3_successes_cannot_run_through_the_days_budget,
    f4_failures_in_a_row_pause_the_loop,
    f8_nothing_starts_after_a_stop_and_the_server_looks_again,
    f10_a_long_run_leaves_no_backlog,
    f11_a_slot_is_claimed_once,
    f12_a_slot_is_caught_up_or_recorded_as_missed,
    f13_a_daily_slot_fires_once_on_the_nights_when_clocks_change,
    f14_weekdays_count_from_sunday_as_0_or_7,
    a_low_disk_refuses_fires,
    a_lowered_day_limit_spares_what_was_admitted_on_an_earlier_day,
    the_queue_is_bounded_and_fair,
    debounce_joins_fires_and_replace_ends_earlier_runs,
    a_loop_ends_only_when_its_runs_have,
    keys_are_filled_from_the_payload_and_shared_between_loops,
    changed_limits_reach_what_is_queued_and_running,
    a_run_that_keeps_being_interrupted_is_ended,
);

pub(crate) const ROOM: Room = Room { capacity: 2, has_workers: false, queue: 5, disk_is_low: false };

pub(crate) fn at(time: &str) -> Timestamp {
    format!("2027-01-{time}Z").parse().unwrap()
}

pub(crate) async fn admin(store: &Store) -> Caller {
    let mut key = None;
    let keep = |secret: &Secret| {
        key = Some(Secret(secret.0.clone()));
        Ok(())
    };
    store.bootstrap(keep).await.unwrap();
    store.authenticate(&key.unwrap()).await.unwrap().unwrap()
}

pub(crate) struct Served {
    store: Store,
    pub(crate) admin: Caller,
    pub(crate) id: LoopId,
}

impl Served {
    /// A loop that is made at midnight on the first day.
    pub(crate) async fn new(store: &Store, keys: Value) -> Self {
        Self::of(store, admin(store).await, keys).await
    }

    pub(crate) async fn of(store: &Store, admin: Caller, mut keys: Value) -> Self {
        keys["name"] = uuid::Uuid::now_v7().to_string().into();
        keys["command"] = "true".into();
        let edit = Edit { keys: serde_json::from_value(keys).unwrap(), ..Edit::default() };
        let id = store.create_loop(&admin, edit, &|_, _| Vec::new(), at("01T00:00")).await.unwrap().id;
        Self { store: store.clone(), admin, id }
    }

    async fn another(&self, keys: Value) -> Self {
        Self::of(&self.store, self.admin.clone(), keys).await
    }

    fn through(&self, store: &Store) -> Self {
        Self { store: store.clone(), admin: self.admin.clone(), id: self.id }
    }

    /// Does what the reconcilers would at that time, and gives the runs that are then running.
    pub(crate) async fn tick(&self, now: Timestamp) -> Vec<RunId> {
        for id in self.store.due_loops(now).await.unwrap() {
            self.store.tend(&[id], &ROOM, now).await.unwrap();
        }
        self.store.start_queued(&ROOM, now).await.unwrap();
        let mut running: Vec<RunId> = self.store.running().await.unwrap().into_iter().map(|(run, _)| run).collect();
        running.sort();
        running
    }

    pub(crate) async fn fire(&self, now: Timestamp) -> Fire {
        self.store.fire(&self.admin, self.id, &Call::default(), &ROOM, now).await.unwrap()
    }

    pub(crate) async fn finish(&self, run: RunId, reason: Reason, now: Timestamp) {
        self.store.finish(run, &ended(reason), &[], now).await.unwrap();
    }

    async fn order(&self, order: Order, now: Timestamp) -> LoopStatus {
        self.store.order(&self.admin, self.id, order, None, now).await.unwrap().state.status
    }

    async fn edit(&self, keys: Value, now: Timestamp) {
        let edit = Edit { keys: serde_json::from_value(keys).unwrap(), is_partial: true, ..Edit::default() };
        self.store.edit_loop(&self.admin, self.id, |_| Ok(edit), &|_, _| Vec::new(), now).await.unwrap();
    }

    async fn state(&self) -> State {
        self.store.stored_loop(self.id).await.unwrap().state
    }

    /// The topics in the inbox, oldest first.
    pub(crate) async fn notices(&self) -> Vec<String> {
        let notices = self.store.notices(&self.admin, true, &Page::first(100)).await.unwrap().items;
        notices.iter().rev().map(|listed| listed.notice.topic.to_string()).collect()
    }

    /// Oldest first, each with its reason and count.
    pub(crate) async fn fires(&self) -> Vec<String> {
        let fires = self.store.fires(&self.admin, self.id, &Page::first(100)).await.unwrap().items;
        fires
            .iter()
            .rev()
            .map(|fire| format!("{} {} {}", fire.admission.verdict, fire.admission.reason, fire.count))
            .collect()
    }
}

fn minutes(count: i64) -> impl Iterator<Item = Timestamp> {
    (0..count).map(|minute| at("01T00:00") + SignedDuration::from_mins(minute))
}

async fn f3_successes_cannot_run_through_the_days_budget([store, restarted]: [Store; 2]) {
    let served =
        Served::new(&store, json!({"triggers": [{"every": "1m"}], "limits": {"run": {"usd": 0.3}, "day": {"usd": 1}}}))
            .await;
    for now in minutes(6) {
        for id in served.tick(now).await {
            let model = "m".into();
            let price = Some(PRICE);
            let output = 300_000;
            let ask = Ask {
                provider: Provider::Openai,
                model,
                price,
                input: 0,
                input_is_tight: true,
                may_cache_long: false,
                output,
                least_output: output,
            };
            let call = store.reserve(&store.stored_run(id).await.unwrap(), &ask, now).await;
            let usage = Usage { output, ..Usage::default() };
            store.settle(granted(call.unwrap()), Charge::of_usage(usage, price)).await.unwrap();
            served.finish(id, Reason::ChecksPassed, now).await;
        }
    }
    let served = served.through(&restarted);
    served.fire(at("01T09:00")).await;
    let started = "started admitted 1";
    assert_eq!(served.fires().await, [started, started, started, "refused day_budget 3", "refused day_budget 1"]);
    assert_eq!(served.notices().await, ["over_budget"]);
    assert_eq!(served.tick(at("02T00:00")).await.len(), 1);
}

async fn f4_failures_in_a_row_pause_the_loop([store, restarted]: [Store; 2]) {
    let served = Served::new(&store, json!({"triggers": [{"every": "1m"}], "limits": {"failures": 3}})).await;
    let mut reasons = [Reason::AgentError, Reason::AgentError, Reason::NoChecks]
        .into_iter()
        .chain(std::iter::repeat(Reason::AgentError));
    for now in minutes(10) {
        for run in served.tick(now).await {
            served.finish(run, reasons.next().unwrap(), now).await;
        }
    }
    let state = served.through(&restarted).state().await;
    assert_eq!((state.status, state.finished_runs), (LoopStatus::Paused, 6));
    assert_eq!(state.status_reason.unwrap(), "3 runs in a row failed, the last with agent_error");
    assert_eq!(served.fires().await.last().unwrap(), "refused paused 4");
    assert_eq!(served.notices().await, ["failed", "failed", "failed", "failed", "failed", "paused"]);
}

async fn f8_nothing_starts_after_a_stop_and_the_server_looks_again([store, restarted]: [Store; 2]) {
    let served = Served::new(&store, json!({"triggers": [{"every": "10m"}]})).await;
    let running = served.tick(at("01T00:00")).await[0];
    let now = at("01T00:01");
    assert_eq!(served.fire(now).await.admission.verdict, Verdict::Queued);
    assert_eq!(served.order(Order::Stop, now).await, LoopStatus::Stopping);
    assert!(!served.state().await.receipt.unwrap().confirmed && store.running().await.unwrap()[0].1.is_some());
    served.finish(running, Reason::Cancelled, now).await;

    let served = served.through(&restarted);
    served.edit(json!({"triggers": [{"every": "1m"}]}), now).await;
    assert_eq!(
        (served.tick(at("02T00:00")).await, served.fire(at("02T00:00")).await.admission.reason),
        (vec![], FireReason::Ended)
    );

    let State { status, status_by, finished_runs, receipt, .. } = served.state().await;
    assert_eq!((status, status_by.as_deref(), finished_runs), (LoopStatus::Stopped, Some("admin"), 2));
    let receipt = receipt.unwrap();
    assert_eq!(
        (receipt.confirmed, receipt.queued_runs_cancelled, receipt.recheck_due),
        (true, 1, Some(at("01T00:11")))
    );
    assert_eq!(receipt.recheck, Some(Recheck { checked_at: at("02T00:00"), runs_since: 0, model_calls_since: 0 }));

    assert_eq!(served.order(Order::Resume, at("02T00:00:30")).await, LoopStatus::Active);
    assert_eq!((served.tick(at("02T00:00:31")).await.len(), served.tick(at("02T00:01")).await.len()), (0, 1));
    served.order(Order::Stop, at("02T00:02")).await;
    served.finish(served.tick(at("02T00:02")).await[0], Reason::StopUnconfirmed, at("02T00:03")).await;
    let unproven = served.state().await.receipt.unwrap();
    assert_eq!((unproven.confirmed, unproven.processes_left), (false, 1));
}

async fn f10_a_long_run_leaves_no_backlog([store, _]: [Store; 2]) {
    let served = Served::new(&store, json!({"triggers": [{"every": "1m"}]})).await;
    for now in minutes(9) {
        assert_eq!(served.tick(now).await.len(), 1);
    }
    assert_eq!(served.fires().await, ["started admitted 1", "skipped busy 8"]);
}

async fn f11_a_slot_is_claimed_once([store, second]: [Store; 2]) {
    let served =
        Served::new(&store, json!({"triggers": [{"cron": "15 8 * * *"}], "concurrency": {"mode": "allow"}})).await;
    let other = served.through(&second);
    tokio::join!(served.tick(at("01T08:15")), other.tick(at("01T08:15")));
    for time in ["01T08:45", "01T08:14", "01T08:15"] {
        other.tick(at(time)).await;
    }
    assert_eq!(served.fires().await, ["started admitted 1"]);
}

async fn f12_a_slot_is_caught_up_or_recorded_as_missed([store, _]: [Store; 2]) {
    let daily = Served::new(&store, json!({"triggers": [{"cron": "37 12 * * *", "catch_up": "10m"}]})).await;
    daily.finish(daily.tick(at("01T12:38")).await[0], Reason::NoChecks, at("01T12:39")).await;
    assert_eq!(daily.tick(at("02T22:00")).await, []);
    assert_eq!(daily.fires().await, ["started admitted 1", "missed too_late 1"]);
    let late = store.fires(&daily.admin, daily.id, &Page::first(2)).await.unwrap().items.pop().unwrap();
    assert_eq!((late.slot, late.created_at), (Some(at("01T12:37")), at("01T12:38")));

    let frequent = daily.another(json!({"triggers": [{"cron": "* * * * *"}]})).await;
    frequent.tick(at("08T00:00:30")).await;
    assert_eq!(frequent.fires().await, ["missed too_late 10080", "started admitted 1"]);
}

/// The slots that start a run, for a loop that is made at `from` and looked at every half hour.
async fn slots_run(first: &Served, cron: &str, zone: &str, from: &str, hours: i64) -> Vec<String> {
    let served = first.another(json!({})).await;
    let from = from.parse::<Timestamp>().unwrap();
    served.edit(json!({"triggers": [{"cron": cron, "timezone": zone}]}), from).await;
    let mut started = Vec::new();
    for now in (0..2 * hours).map(|half| from + SignedDuration::from_mins(30 * half)) {
        for run in served.tick(now).await {
            served.finish(run, Reason::NoChecks, now).await;
            started.push(now.to_string());
        }
    }
    served.order(Order::Stop, from).await;
    started
}

async fn f13_a_daily_slot_fires_once_on_the_nights_when_clocks_change([store, _]: [Store; 2]) {
    let first = Served::new(&store, json!({})).await;
    let zone = "America/New_York";
    assert_eq!(slots_run(&first, "30 1 * * *", zone, "2026-11-01T04:00Z", 25).await, ["2026-11-01T05:30:00Z"]);
    assert_eq!(slots_run(&first, "0 * * * *", zone, "2026-11-01T04:00Z", 25).await.len(), 25);
    assert_eq!(slots_run(&first, "30 2 * * *", zone, "2027-03-14T05:00Z", 23).await, ["2027-03-14T07:00:00Z"]);
}

async fn f14_weekdays_count_from_sunday_as_0_or_7([store, _]: [Store; 2]) {
    let first = Served::new(&store, json!({})).await;
    let saturday = "2026-05-09T00:00Z";
    for (days, expected) in [("1-5", "10T23"), ("0", "09T23"), ("7", "09T23"), ("SUN", "09T23")] {
        let started = slots_run(&first, &format!("0 7 * * {days}"), "Asia/Taipei", saturday, 48).await;
        assert_eq!(started, [format!("2026-05-{expected}:00:00Z")], "{days}");
    }
}

async fn a_low_disk_refuses_fires([store, _]: [Store; 2]) {
    let served = Served::new(&store, json!({})).await;
    let low = Room { disk_is_low: true, ..ROOM };
    store.fire(&served.admin, served.id, &Call::default(), &low, at("01T00:00")).await.unwrap();
    assert_eq!(served.fires().await, ["refused low_disk 1"]);
}

async fn a_lowered_day_limit_spares_what_was_admitted_on_an_earlier_day([store, _]: [Store; 2]) {
    let served = Served::new(&store, json!({"concurrency": {"keys": ["{{ event.key }}"]}})).await;
    let fire = async |key: u8, time| {
        let call = Call { payload: Some(json!({"key": key}).to_string()), ..Call::default() };
        store.fire(&served.admin, served.id, &call, &Room { capacity: 9, ..ROOM }, at(time)).await.unwrap().run_id
    };
    let [_, waiting] = [fire(1, "01T23:00").await, fire(1, "01T23:00").await];
    let _ = [fire(2, "02T01:00").await, fire(3, "02T01:00").await];
    served.edit(json!({"limits": {"day": {"runs": 1}}}), at("02T02:00")).await;
    assert_eq!(store.stored_run(waiting.unwrap()).await.unwrap().finished_at, None);
}

async fn the_queue_is_bounded_and_fair([store, _]: [Store; 2]) {
    let greedy = Served::new(&store, json!({"concurrency": {"mode": "allow"}})).await;
    let now = at("01T00:00");
    let modest = greedy.another(json!({})).await;
    for _ in 0..6 {
        greedy.fire(now).await;
    }
    let last = modest.fire(now).await.run_id.unwrap();
    assert_eq!(greedy.fire(now).await.admission.reason, FireReason::QueueFull);
    greedy.finish(greedy.tick(now).await[0], Reason::NoChecks, now).await;
    assert_eq!(greedy.tick(now).await[1], last);
}

async fn debounce_joins_fires_and_replace_ends_earlier_runs([store, _]: [Store; 2]) {
    let served = Served::new(&store, json!({"concurrency": {"debounce": "10s", "mode": "replace"}})).await;
    for (time, payload) in [("01T00:00:00", "1"), ("01T00:00:09", "2")] {
        let call = Call { payload: Some(payload.into()), idempotency_key: Some(payload.into()), ..Call::default() };
        let first = store.fire(&served.admin, served.id, &call, &ROOM, at(time)).await.unwrap();
        assert_eq!(
            store.fire(&served.admin, served.id, &call, &ROOM, at(time)).await.unwrap(),
            Fire { is_replay: true, ..first }
        );
        assert_eq!(served.tick(at(time)).await, []);
    }
    let run = served.tick(at("01T00:00:10")).await[0];
    assert_eq!(store.payloads(run).await.unwrap(), ["1", "2"]);

    served.fire(at("01T00:01")).await;
    assert_eq!(served.fires().await, ["queued debounce 1", "joined debounce 1", "queued debounce 1"]);
    assert_eq!(
        store.running().await.unwrap(),
        [(run, Some(Reason::Cancelled.because("a later fire replaced the run")))]
    );
}

async fn a_loop_ends_only_when_its_runs_have([store, _]: [Store; 2]) {
    let first = Served::new(&store, json!({})).await;
    let now = at("01T00:00");
    let cases = [
        (json!({}), Some(Order::Drain), 2, LoopStatus::Drained),
        (json!({"limits": {"total": {"runs": 2}}}), None, 2, LoopStatus::Completed),
        (json!({"until": ["nothing_to_do"]}), None, 1, LoopStatus::Completed),
    ];
    for (keys, order, expected_runs, end) in cases {
        let served = first.another(keys).await;
        let _ = (served.fire(now).await, served.fire(now).await);
        if let Some(order) = order {
            served.order(order, now).await;
        }
        for _ in 0..expected_runs {
            assert_ne!(served.state().await.status, end);
            served.finish(served.tick(now).await[0], Reason::NoChange, now).await;
        }
        assert_eq!(
            (served.tick(now).await, served.state().await.status, served.state().await.finished_runs),
            (vec![], end, 2)
        );
    }
    let timed = first.another(json!({"limits": {"total": {"time": "1h"}}})).await;
    timed.tick(at("01T01:00")).await;
    assert_eq!(timed.state().await.status, LoopStatus::Completed);
}

async fn keys_are_filled_from_the_payload_and_shared_between_loops([store, _]: [Store; 2]) {
    let keys = json!({"concurrency": {"keys": ["deploy-{{ event.to.name }}"]}});
    let now = at("01T00:00");
    let one = Served::new(&store, keys.clone()).await;
    let other = one.another(keys).await;
    let mut fires = Vec::new();
    for (served, to) in [(&one, "a"), (&other, "a"), (&one, "b")] {
        let call = Call { payload: Some(json!({"to": {"name": to}}).to_string()), ..Call::default() };
        fires.push(store.fire(&served.admin, served.id, &call, &ROOM, now).await.unwrap());
    }
    assert_eq!(
        fires.iter().map(|fire| fire.admission.reason).collect::<Vec<_>>(),
        [FireReason::Admitted, FireReason::Busy, FireReason::Admitted]
    );
    let [first, waiting, apart] = [0, 1, 2].map(|index| fires[index].run_id.unwrap());
    one.finish(apart, Reason::NoChecks, now).await;
    assert_eq!(one.tick(now).await, [first]);
    one.finish(first, Reason::NoChecks, now).await;
    assert_eq!(one.tick(now).await, [waiting]);
}

async fn changed_limits_reach_what_is_queued_and_running([store, _]: [Store; 2]) {
    let served = Served::new(&store, json!({"triggers": [{"every": "1h"}]})).await;
    let now = at("01T00:00");
    served.tick(now).await;
    for _ in 0..3 {
        served.fire(now).await;
    }
    served
        .edit(json!({"limits": {"day": {"runs": 2}, "total": {"time": "2m"}}, "triggers": [{"every": "60m"}]}), now)
        .await;
    served.tick(at("01T00:01")).await;
    assert_eq!((served.state().await.finished_runs, served.fires().await.len()), (2, 4));

    served.order(Order::Drain, now).await;
    served.tick(at("01T00:02")).await;
    assert_eq!(store.running().await.unwrap()[0].1.as_ref().map(|ending| ending.reason), Some(Reason::Timeout));
    assert_eq!(served.state().await.finished_runs, 3);
}

async fn a_run_that_keeps_being_interrupted_is_ended([store, _]: [Store; 2]) {
    let run = Served::new(&store, json!({})).await.fire(at("01T00:00")).await.run_id.unwrap();
    for interruption in 1..=4 {
        store.interrupt(run).await.unwrap();
        let halt = store.running().await.unwrap().remove(0).1;
        assert_eq!(halt.map(|ending| ending.reason), (interruption == 4).then_some(Reason::Interrupted));
    }
}
