//! A rehearsal of an unchanged definition gives the verdicts that the store really gave.

use std::{collections::HashMap, iter};

use jiff::{SignedDuration, Timestamp};
use proptest::{collection::vec, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use rondo_core::{
    access::Caller,
    admission::FireReason,
    budget::{Ask, Decision, Usage},
    charge::Charge,
    definition::Provider,
    edit::Edit,
    events::{Facts, Subject},
    ids::{LoopId, RunId},
    loops::Order,
    run::Reason,
};
use rondo_store::{Call, NewEvent, Page, Shelf, Store};
use serde_json::{Value, json};

use crate::{
    PRICE, ended, on_both,
    served::{ROOM, admin, at},
};

on_both!(an_unchanged_definition_gets_the_verdicts_that_really_happened);

const CASES: usize = 24;
const MOMENT: SignedDuration = SignedDuration::from_millis(1);

#[derive(Clone, Debug)]
enum Act {
    Event { kind: u8, issue: Option<u64> },
    Call { kind: u8 },
    Order(Order),
}

/// Its milliseconds, its tokens and its ending.
type Course = (i64, u64, Reason);

struct World<'a> {
    store: &'a Store,
    admin: &'a Caller,
    id: LoopId,
    now: Timestamp,
    courses: Box<dyn Iterator<Item = Course>>,
    running: HashMap<RunId, (Timestamp, Course)>,
}

fn definitions() -> impl Strategy<Value = Value> {
    let one_of = |choices: Value| select(choices.as_array().unwrap().clone());
    let concurrency = (
        one_of(json!([null, "queue", "join", "skip", "skip_if_waiting", "replace", "allow"])),
        one_of(json!([null, null, "7m"])),
        one_of(json!([null, null, "k-{{ event.kind }}", [{"key": "all", "limit": 2}, "k-{{ event.kind }}"]])),
    );
    let triggers = (
        one_of(json!([{"every": "97m"}, {"cron": "10 */3 * * *", "timezone": "Asia/Tokyo", "exclusive": true}, "api"])),
        one_of(json!([null, {"event.kind": {"in": [0, 1]}}])),
        one_of(json!([null, null, {"concurrency": {"debounce": "11m", "keys": "events-{{ event.kind }}"}}])),
    );
    let limits = one_of(json!([
        {}, {"day": {"runs": 9}}, {"day": {"runs_per_issue": 2}}, {"day": {"tokens": 4000}}, {"failures": 2},
        {"total": {"runs": 12}}, {"total": {"time": "9h"}}, {"total": {"tokens": 9000}}, {"strict": true, "failures": 9, "day": {"tokens": 4000}},
    ]));
    let others = (
        one_of(json!([null, null, null, ["needs_input"]])),
        one_of(json!(["patch", {"as": "pull_request", "max_open": 1}])),
    );
    (concurrency, triggers, limits, others).prop_map(|((mode, debounce, keys), (clock, when, with), limits, (until, deliver))| {
        json!({
            "command": "true", "triggers": [clock, {"on": "custom:thing.*", "when": when, "with": with}], "limits": limits,
            "concurrency": {"mode": mode, "debounce": debounce, "keys": keys}, "until": until, "deliver": deliver,
            "repos": "https://forge.example.com/acme/app",
        })
    })
}

/// Each with the milliseconds since the one before.
fn acts() -> impl Strategy<Value = Vec<(i64, Act)>> {
    let act = prop_oneof![
        12 => (0..3_u8, prop::option::of(1..3_u64)).prop_map(|(kind, issue)| Act::Event { kind, issue }),
        4 => (0..3_u8).prop_map(|kind| Act::Call { kind }),
        3 => Just(Act::Order(Order::Resume)),
        1 => select(vec![Order::Pause, Order::Drain, Order::Stop]).prop_map(Act::Order),
    ];
    vec((prop_oneof![3 => 1000..400_000_i64, 1 => 400_000..6_000_000_i64], act), 40)
}

fn courses() -> impl Strategy<Value = Vec<Course>> {
    let endings =
        vec![Reason::NoChecks, Reason::ChecksPassed, Reason::NoChange, Reason::AgentError, Reason::AgentAsked];
    vec((1000..1_500_000_i64, 100..900_u64, select(endings)), 20)
}

async fn an_unchanged_definition_gets_the_verdicts_that_really_happened([store, _]: [Store; 2]) {
    let admin = admin(&store).await;
    let forge = json!({"type": "gitea", "url": "https://forge.example.com", "token": "made-up"});
    store.shelve(&admin, Shelf::Connection, "forge", forge, at("01T00:00")).await.unwrap();
    let mut runner = TestRunner::deterministic();
    let mut now = at("01T05:00");
    let mut reasons = Vec::new();
    for case in 0..CASES {
        let (mut keys, acts, courses) = (definitions(), acts(), courses()).new_tree(&mut runner).unwrap().current();
        keys["name"] = format!("case-{case}").into();
        let edit = Edit { keys: serde_json::from_value(keys.clone()).unwrap(), ..Edit::default() };
        let made = store.create_loop(&admin, edit, &|_, _| Vec::new(), now).await.unwrap();
        let courses = Box::new(courses.into_iter().cycle());
        let mut world = World { store: &store, admin: &admin, id: made.id, now, courses, running: HashMap::new() };
        for (gap, act) in &acts {
            world.pass(SignedDuration::from_millis(*gap)).await;
            world.act(act).await;
        }
        // So that every run that bears on a verdict has ended, and has a length.
        world.pass(MOMENT).await;
        world.act(&Act::Order(Order::Stop)).await;
        world.pass(SignedDuration::from_secs(1)).await;

        let fires = store.fires(&admin, made.id, &Page::first(200)).await.unwrap().items;
        let real: Vec<_> = fires
            .iter()
            .flat_map(|it| iter::repeat_n((it.admission.verdict, it.admission.reason), it.count as usize))
            .collect();
        let stored = store.stored_loop(made.id).await.unwrap();
        let since = world.now.duration_since(now).unsigned_abs();
        let report =
            store.rehearse(&admin, (stored.clone(), Some(stored)), since, (&ROOM, &|_| true), world.now).await.unwrap();
        let rehearsed: Vec<_> = report.fires.iter().map(|it| (it.admission.verdict, it.admission.reason)).collect();
        assert_eq!(rehearsed, real, "{keys}");
        assert!(report.changes.is_empty());

        reasons.extend(real.iter().map(|(_, reason)| *reason));
        world.act(&Act::Order(Order::Archive)).await;
        now = world.now + SignedDuration::from_hours(1);
    }
    use FireReason::*;
    let wanted =
        [Admitted, Busy, Waiting, Debounce, Filtered, TooManyOpen, Paused, Ended, DayRuns, DayBudget, IssueRuns];
    assert_eq!(Vec::from_iter(wanted.into_iter().filter(|reason| !reasons.contains(reason))), []);
}

impl World<'_> {
    async fn act(&self, act: &Act) {
        let Self { store, admin, id, now, .. } = self;
        match act {
            Act::Event { kind, issue } => {
                let subject = issue.map(|number| Subject::Issue { repo: "r".into(), number, title: String::new() });
                let name = "custom:thing.seen".into();
                let facts = Facts { subject, ..Facts::default() };
                store
                    .post_event(admin, NewEvent { name, payload: json!({"kind": kind}), delivery: None, facts }, *now)
                    .await
                    .unwrap();
                while store.fan_out(&ROOM, *now).await.unwrap().is_some() {}
            }
            Act::Call { kind } => {
                let call = Call { payload: Some(json!({"kind": kind}).to_string()), ..Call::default() };
                store.fire(admin, *id, &call, &ROOM, *now).await.unwrap();
            }
            // A loop that has ended takes no pause.
            Act::Order(order) => drop(store.order(admin, *id, *order, None, *now).await),
        }
    }

    /// Does what the reconcilers and the agents would, each at its own time.
    async fn pass(&mut self, time: SignedDuration) {
        let store = self.store;
        let end = self.now + time;
        loop {
            store.start_queued(&ROOM, self.now).await.unwrap();
            for (run, halt) in store.running().await.unwrap() {
                let course = self.courses.next().unwrap();
                let (ends, (_, _, reason)) =
                    self.running.entry(run).or_insert((self.now + SignedDuration::from_millis(course.0), course));
                if let Some(halt) = halt.filter(|halt| halt.reason != *reason) {
                    *ends = self.now + MOMENT;
                    *reason = halt.reason;
                }
            }
            let wake = store.stored_loop(self.id).await.unwrap().wake_at();
            let ending = self.running.iter().map(|(run, (ends, _))| (*ends, *run)).min();
            let times = [wake, ending.map(|(ends, _)| ends), store.next_ready(self.now).await.unwrap()];
            let Some(next) = times.into_iter().flatten().min().filter(|next| *next <= end) else {
                return self.now = end;
            };
            self.now = self.now.max(next);
            match ending.filter(|(ends, _)| *ends == next) {
                Some((_, run)) => self.finish(run).await,
                None => store.tend(&[self.id], &ROOM, self.now).await.unwrap(),
            }
        }
    }

    async fn finish(&mut self, run: RunId) {
        let store = self.store;
        let (_, (_, input, reason)) = self.running.remove(&run).unwrap();
        let provider = Provider::Openai;
        let model = "m".into();
        let price = Some(PRICE);
        let ask = Ask {
            provider,
            model,
            price,
            input,
            input_is_tight: true,
            may_cache_long: false,
            output: 1,
            least_output: 1,
        };
        if let Decision::Grant((call, _)) =
            store.reserve(&store.stored_run(run).await.unwrap(), &ask, self.now).await.unwrap()
        {
            store.settle(call, Charge::of_usage(Usage { input, ..Usage::default() }, price)).await.unwrap();
        }
        let mut progress = ended(reason);
        progress.ending = store.halt_of(run).await.unwrap().or(progress.ending);
        store.finish(run, &progress, &[], self.now).await.unwrap();
    }
}
