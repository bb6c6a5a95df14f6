//! Tests of the rules that admit a fire and start a run.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use uuid::Uuid;

use super::*;
use crate::{
    budget::Account,
    definition::{Definition, Mode},
    fire::{Admission, FireReason, Source, Verdict},
    ids::{Home, ProjectId},
    loops::{Loop, LoopStatus, Unfinished},
    models::usage::Amount,
    money::Usd,
    text::template::Inputs,
};

const MODES: [&str; 6] = ["queue", "join", "skip", "skip_if_waiting", "replace", "allow"];
const START: Timestamp = Timestamp::UNIX_EPOCH;

fn decide(mut keys: Value, usd: u64, seconds: i64, change: impl FnOnce(&mut AdmissionFacts<'_>)) -> Admission {
    keys["name"] = "n".into();
    keys["command"] = "true".into();
    let loop_ =
        Loop::new(Uuid::nil().into(), Home::Served(ProjectId::FIRST), Definition::from_json(keys).unwrap(), START);
    let caps = loop_.definition.limits.caps;
    let account = |cap| Account {
        cap,
        used: Amount { tokens: 0, usd: Usd(usd) },
        reserved: Amount::default(),
        open_calls: 0,
        is_a_share: false,
    };
    let mut facts = AdmissionFacts {
        state: &loop_.state,
        created_at: START,
        day_runs: 0,
        total_runs: 0,
        issue_runs: 0,
        pool_runs: 0,
        trigger_is_busy: false,
        day: account(caps.day),
        total: account(caps.total),
        project: account(caps.total),
        project_runs: 0,
        project_run_limit: None,
        queue: QueueFacts {
            loop_status: LoopStatus::Active,
            loop_runs: Unfinished::default(),
            key_holders: &HashMap::new(),
            open_pr_groups: &HashSet::new(),
            is_behind_another: false,
            has_free_slot: true,
        },
        newest_queued: None,
        queue_is_full: false,
        disk_is_low: false,
    };
    change(&mut facts);
    facts.queue.is_behind_another = facts.newest_queued.is_some();
    let now = Timestamp::from_second(seconds).unwrap();
    let origin = Origin {
        source: Source::Api,
        payload: &Value::Null,
        inputs: &Inputs::new(),
        subject: None,
        own_pr_group: None,
    };
    let run = PendingRun::new(Uuid::nil().into(), &loop_, &loop_.definition, origin, now);
    admit(&loop_.definition, Source::Api, &run, &facts, now)
}

fn newest_queued() -> NewestQueued {
    NewestQueued { run: Uuid::nil().into(), ready_at: START, fires: 1, is_for_a_message: false }
}

#[test]
fn each_limit_refuses_exactly_when_it_is_reached() {
    let keys = json!({"limits": {"day": {"runs": 2, "usd": 1}, "total": {"runs": 3, "usd": 2, "time": "1m"}}});
    let reason = |runs, usd, seconds| {
        decide(keys.clone(), usd, seconds, |facts| {
            *facts = AdmissionFacts { day_runs: runs, total_runs: runs, ..*facts }
        })
        .reason
    };
    assert_eq!(reason(1, 500_000, 59), FireReason::Admitted);
    assert_eq!(reason(2, 0, 0), FireReason::DayRuns);
    assert_eq!(reason(3, 0, 0), FireReason::TotalRuns);
    assert_eq!(reason(1, 500_001, 0), FireReason::DayBudget);
    assert_eq!(reason(0, 2_000_000, 0), FireReason::TotalBudget);
    assert_eq!(reason(0, 0, 60), FireReason::TotalTime);
}

#[test]
fn a_loop_that_may_spend_nothing_still_runs() {
    assert_eq!(decide(json!({"limits": {"day": {"usd": 0, "tokens": 0}}}), 0, 0, |_| {}).reason, FireReason::Admitted);
}

#[test]
fn each_mode_treats_a_busy_loop_in_its_own_way() {
    let verdicts = |waiting| {
        let busy = |mode| {
            decide(json!({"concurrency": {"mode": mode}}), 0, 0, |facts| {
                facts.queue.loop_runs.running = 1;
                facts.newest_queued = waiting;
            })
        };
        MODES.map(|mode| busy(mode).verdict.to_string()).join(" ")
    };
    assert_eq!(verdicts(None), "queued queued skipped queued queued started");
    assert_eq!(verdicts(Some(newest_queued())), "queued joined skipped skipped queued queued");
}

#[test]
fn a_run_that_is_backing_off_waits_only_for_its_time_its_loop_and_a_slot() {
    let later = Timestamp::from_second(60).unwrap();
    let run = PendingRun {
        mode: Mode::Queue,
        ready_at: later,
        keys: ConcurrencyKeys(vec![("deploy".into(), 1)]),
        pr_group: "new".into(),
        max_open: Some(1),
        is_backing_off: true,
    };
    let facts = QueueFacts {
        loop_status: LoopStatus::Active,
        loop_runs: Unfinished { running: 0, queued: 2, backing_off: 1, ..Unfinished::default() },
        key_holders: &HashMap::from([("deploy".into(), 1)]),
        open_pr_groups: &HashSet::from(["old".into()]),
        is_behind_another: false,
        has_free_slot: true,
    };
    assert_eq!(may_start(&run, &facts, later), Ok(()));
    assert_eq!(may_start(&run, &facts, START), Err(WaitReason::Backoff));
    assert_eq!(may_start(&run, &QueueFacts { has_free_slot: false, ..facts }, later), Err(WaitReason::NoCapacity));
    assert_eq!(
        may_start(&run, &QueueFacts { loop_status: LoopStatus::Paused, ..facts }, later),
        Err(WaitReason::LoopHalted)
    );

    let new = PendingRun { is_backing_off: false, ..run };
    assert_eq!(may_start(&new, &facts, START), Err(WaitReason::Debounce));
    assert_eq!(may_start(&new, &facts, later), Err(WaitReason::TooManyOpen));
    let new = PendingRun { pr_group: "old".into(), ..new };
    assert_eq!(may_start(&new, &facts, later), Err(WaitReason::KeyBusy));
    assert_eq!(may_start(&PendingRun { mode: Mode::Allow, ..new }, &facts, later), Err(WaitReason::Backoff));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn no_fire_passes_a_limit_or_the_capacity(
        (mode, debounce, runs) in (prop::sample::select(&MODES[..]), prop::sample::select(&["0s", "5s"][..]), 0..4u64),
        [is_running, is_waiting, has_free_slot, queue_is_full, disk_is_low] in any::<[bool; 5]>(),
    ) {
        let keys = json!({"concurrency": {"mode": mode, "debounce": debounce}, "limits": {"day": {"runs": 3}}});
        let admission = decide(keys, 0, 0, |facts| {
            *facts = AdmissionFacts { day_runs: runs, newest_queued: is_waiting.then(newest_queued), queue_is_full, disk_is_low, ..*facts };
            facts.queue.loop_runs.running = is_running.into();
            facts.queue.has_free_slot = has_free_slot;
        });
        prop_assert!(!admission.makes_a_run() || (runs < 3 && !disk_is_low));
        match admission.verdict {
            Verdict::Started => prop_assert!(has_free_slot && !is_waiting && debounce == "0s" && (mode == "allow" || !is_running)),
            Verdict::Queued => prop_assert!(!queue_is_full),
            Verdict::Joined => prop_assert!(is_waiting),
            Verdict::Skipped | Verdict::Refused | Verdict::Missed => prop_assert!(admission.detail.is_some()),
        }
    }
}
