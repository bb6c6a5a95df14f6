//! What becomes of a fire: the one rule through which every run starts.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    budget::{Account, Amount, Scope},
    definition::{Definition, Limits, Mode},
    ids::{EventId, FireId, LoopId, RunId},
    loops::{LoopStatus, State},
    money::Usd,
    problem::Problem,
    units::show_duration,
    words,
};

/// Bounds a prompt, which carries the payload of each.
const MOST_FIRES_IN_A_RUN: u64 = 100;

/// The span of `runs_per_issue`, and of a pool's runs.
pub const ROLLING_DAY: SignedDuration = SignedDuration::from_hours(24);

words! {
    pub enum Verdict { Started, Queued, Joined, Skipped, Refused, Missed }
}

words! {
    pub enum FireReason {
        Admitted, Busy, Waiting, Debounce, NoCapacity, TooLate, Filtered, Untrusted, OwnWrite, TooManyOpen,
        Paused, Ended, Archived, OwnerInactive, NoTrigger, InvalidRole, InvalidOverride, MissingEquipment, MissingInput,
        QueueFull, LowDisk,
        DayRuns, IssueRuns, DayBudget, TotalRuns, TotalBudget, TotalTime, ProjectRuns, ProjectBudget, PoolRuns,
    }
}

words! {
    pub enum Source { Api, Schedule, Event, FollowUp, CommandLine }
}

/// One request to run, and what was decided. The serialised names are public.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fire {
    pub id: FireId,
    pub loop_id: LoopId,
    #[serde(flatten)]
    pub admission: Admission,
    pub run_id: Option<RunId>,
    pub source: Source,
    pub fired_by: Option<String>,
    /// The name of the trigger, or else its kind.
    pub trigger: Option<String>,
    pub event_id: Option<EventId>,
    /// The first of the scheduled times that the record stands for, and how many it does.
    #[schemars(with = "Option<String>")]
    pub slot: Option<Timestamp>,
    pub count: u64,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Whether this is the answer to an earlier call with the same idempotency key.
    #[serde(skip)]
    pub is_replay: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Admission {
    pub verdict: Verdict,
    pub reason: FireReason,
    pub detail: Option<String>,
}

/// What the loop has used, what it is doing, and what the machine has left.
#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    pub state: &'a State,
    pub created_at: Timestamp,
    pub day_runs: u64,
    pub total_runs: u64,
    /// In the last 24 hours, about the same issue or pull request.
    pub issue_runs: u64,
    /// In the last 24 hours, of all loops in its pool.
    pub pool_runs: u64,
    /// Whether the trigger is exclusive, and its last run unfinished.
    pub trigger_is_busy: bool,
    /// Whether the run could open a pull request, and the loop has as many as it may.
    pub is_held_back: bool,
    pub day: Account,
    pub total: Account,
    pub project: Account,
    /// How many runs the project has had today, and may have.
    pub project_runs: (u64, Option<u64>),
    /// Whether one of the fire's keys has as many runs going on as it allows.
    pub is_running: bool,
    /// The loop's newest queued run that has the same keys.
    pub waiting: Option<Waiting>,
    pub has_capacity: bool,
    pub queue_is_full: bool,
    pub disk_is_low: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Waiting {
    pub run: RunId,
    pub ready_at: Timestamp,
    pub fires: u64,
}

impl Fire {
    pub fn new(id: FireId, loop_id: LoopId, source: Source, admission: Admission, now: Timestamp) -> Self {
        let run_id = None;
        let fired_by = None;
        let trigger = None;
        let event_id = None;
        let slot = None;
        Self {
            id,
            loop_id,
            admission,
            run_id,
            source,
            fired_by,
            trigger,
            event_id,
            slot,
            count: 1,
            created_at: now,
            is_replay: false,
        }
    }
}

impl Admission {
    pub fn new(verdict: Verdict, reason: FireReason, detail: impl Into<String>) -> Self {
        Self { verdict, reason, detail: Some(detail.into()) }
    }

    pub fn refusal(reason: FireReason, problem: &Problem) -> Self {
        Self::new(Verdict::Refused, reason, problem.to_string())
    }

    pub fn own_write() -> Self {
        Self::new(Verdict::Skipped, FireReason::OwnWrite, "the loop itself has caused the event")
    }

    pub fn makes_a_run(&self) -> bool {
        matches!(self.verdict, Verdict::Started | Verdict::Queued)
    }
}

/// A run in the foreground has a person waiting for it, so it overlaps whatever else there is.
pub fn mode(definition: &Definition, source: Source) -> Mode {
    match source {
        Source::CommandLine => Mode::Allow,
        Source::FollowUp => Mode::Queue,
        Source::Schedule => definition.concurrency.mode.unwrap_or(Mode::Skip),
        Source::Api | Source::Event => definition.concurrency.mode.unwrap_or(Mode::Queue),
    }
}

pub fn admit(definition: &Definition, source: Source, standing: &Standing<'_>, now: Timestamp) -> Admission {
    let mode = mode(definition, source);
    let decided = by_status(standing.state)
        .or_else(|| by_overlap(definition, mode, standing, now))
        .or_else(|| by_limits(&definition.limits, source, standing, now));
    if let Some(admission) = decided {
        return admission;
    }
    let (reason, detail) = if source != Source::CommandLine && !definition.concurrency.debounce.is_zero() {
        (FireReason::Debounce, format!("it waits {} for further fires", show_duration(definition.concurrency.debounce)))
    } else if standing.is_held_back {
        (FireReason::TooManyOpen, format!("it waits, as {}", too_many_open(definition)))
    } else if mode != Mode::Allow && (standing.is_running || standing.waiting.is_some()) {
        (FireReason::Busy, "it waits for an earlier run with the same concurrency key".to_owned())
    } else if !standing.has_capacity || standing.waiting.is_some() {
        (FireReason::NoCapacity, no_capacity(definition))
    } else {
        return Admission { verdict: Verdict::Started, reason: FireReason::Admitted, detail: None };
    };
    match standing.queue_is_full {
        true => Admission::new(Verdict::Refused, FireReason::QueueFull, "the server's queue is full"),
        false => Admission::new(Verdict::Queued, reason, detail),
    }
}

/// When the loop's `total.time` ends.
pub fn deadline(limits: &Limits, created_at: Timestamp) -> Option<Timestamp> {
    created_at.checked_add(limits.total_time?).ok()
}

pub fn by_status(state: &State) -> Option<Admission> {
    let reason = match state.status {
        _ if state.is_archived() => FireReason::Archived,
        LoopStatus::Active if state.owner_is_inactive => {
            let detail = "its owner is no longer active, so someone must take it over";
            return Some(Admission::new(Verdict::Refused, FireReason::OwnerInactive, detail));
        }
        LoopStatus::Active => return None,
        LoopStatus::Paused => FireReason::Paused,
        LoopStatus::Stopping
        | LoopStatus::Draining
        | LoopStatus::Stopped
        | LoopStatus::Drained
        | LoopStatus::Completed => FireReason::Ended,
    };
    let why = state.status_reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    let by = state.status_by.as_deref().unwrap_or_default();
    Some(Admission::new(Verdict::Refused, reason, format!("the loop is {}, by {by}{why}", state.status)))
}

fn by_overlap(definition: &Definition, mode: Mode, standing: &Standing<'_>, now: Timestamp) -> Option<Admission> {
    let joinable = standing.waiting.filter(|waiting| waiting.fires < MOST_FIRES_IN_A_RUN);
    Some(match mode {
        _ if standing.trigger_is_busy => {
            Admission::new(Verdict::Skipped, FireReason::Busy, "the trigger's last run is unfinished")
        }
        _ if !definition.concurrency.debounce.is_zero() && joinable.is_some_and(|waiting| waiting.ready_at > now) => {
            Admission::new(Verdict::Joined, FireReason::Debounce, "it came within the debounce of a waiting run")
        }
        Mode::Join if joinable.is_some() => Admission::new(Verdict::Joined, FireReason::Waiting, "a run is waiting"),
        Mode::Skip | Mode::SkipIfWaiting if standing.waiting.is_some() => {
            Admission::new(Verdict::Skipped, FireReason::Waiting, "a run is waiting")
        }
        Mode::Skip if standing.is_running => Admission::new(Verdict::Skipped, FireReason::Busy, "a run is going on"),
        Mode::Skip if standing.is_held_back => {
            Admission::new(Verdict::Skipped, FireReason::TooManyOpen, too_many_open(definition))
        }
        Mode::Queue | Mode::Join | Mode::Skip | Mode::SkipIfWaiting | Mode::Replace | Mode::Allow => return None,
    })
}

fn no_capacity(definition: &Definition) -> String {
    let place = definition.runs_on.as_ref().map(|label| format!(" on a worker labelled `{label}`"));
    format!("it waits for a free place{}, or for a parked run", place.unwrap_or_default())
}

fn too_many_open(definition: &Definition) -> String {
    format!("deliver.max_open is {}, and so many pull requests are open or on their way", definition.deliver.max_open)
}

fn by_limits(limits: &Limits, source: Source, standing: &Standing<'_>, now: Timestamp) -> Option<Admission> {
    let runs = |scope: Scope, limit: Option<u64>, used: u64| {
        limit.filter(|limit| used >= *limit).map(|limit| format!("{}.runs is {limit}, with {used} used", scope.key()))
    };
    // A person who starts a run may use up the last of a budget.
    let spent = |account, runs| spent(account, if source == Source::CommandLine { u64::MAX } else { runs });
    let expired = limits.total_time.filter(|_| deadline(limits, standing.created_at).is_some_and(|end| now >= end));
    let refusals = [
        (FireReason::TotalTime, expired.map(|time| format!("limits.total.time of {} has passed", show_duration(time)))),
        (FireReason::TotalRuns, runs(Scope::Total, limits.total_runs, standing.total_runs)),
        (FireReason::TotalBudget, spent(&standing.total, standing.total_runs)),
        (FireReason::DayRuns, runs(Scope::Day, Some(limits.day_runs), standing.day_runs)),
        (
            FireReason::IssueRuns,
            (standing.issue_runs >= limits.runs_per_issue)
                .then(|| format!("limits.day.runs_per_issue is {}, and all are used", limits.runs_per_issue)),
        ),
        (FireReason::DayBudget, spent(&standing.day, standing.day_runs)),
        (FireReason::ProjectRuns, runs(Scope::Project, standing.project_runs.1, standing.project_runs.0)),
        (
            FireReason::PoolRuns,
            (limits.pool.as_ref().and_then(|pool| pool.runs).filter(|most| standing.pool_runs >= *most))
                .map(|most| format!("limits.pool.runs is {most}, and all are used")),
        ),
        (FireReason::ProjectBudget, spent(&standing.project, u64::MAX)),
        (FireReason::LowDisk, standing.disk_is_low.then(|| "the server's disk is nearly full".to_owned())),
    ];
    refusals.into_iter().find_map(|(reason, detail)| Some(Admission::new(Verdict::Refused, reason, detail?)))
}

/// Whether what is left would not pay for an average run so far. Such a run would be cut off half done, and paid for.
/// Open reservations mostly come back, so they refuse no run; the gateway holds the cap in any case.
fn spent(account: &Account, runs: u64) -> Option<String> {
    let average = |used: u64| used.div_ceil(runs.max(1));
    let more = Amount { tokens: average(account.used.tokens), usd: Usd(average(account.used.usd.0)) };
    account.passed_by(more).filter(|_| account.open_calls == 0)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    const MODES: [&str; 6] = ["queue", "join", "skip", "skip_if_waiting", "replace", "allow"];

    fn decide(mut keys: Value, usd: u64, seconds: i64, change: impl FnOnce(&mut Standing<'_>)) -> Admission {
        keys["name"] = "n".into();
        keys["command"] = "true".into();
        let definition = Definition::from_json(keys).unwrap();
        let state = State::default();
        let [_, day, total] = definition.limits.caps.map(|cap| Account {
            cap,
            used: Amount { tokens: 0, usd: Usd(usd) },
            reserved: Amount::default(),
            open_calls: 0,
        });
        let mut standing = Standing {
            state: &state,
            created_at: Timestamp::UNIX_EPOCH,
            day_runs: 0,
            total_runs: 0,
            issue_runs: 0,
            pool_runs: 0,
            trigger_is_busy: false,
            is_held_back: false,
            day,
            total,
            project: total,
            project_runs: (0, None),
            is_running: false,
            waiting: None,
            has_capacity: true,
            queue_is_full: false,
            disk_is_low: false,
        };
        change(&mut standing);
        admit(&definition, Source::Api, &standing, Timestamp::from_second(seconds).unwrap())
    }

    fn waiting() -> Waiting {
        Waiting { run: uuid::Uuid::nil().into(), ready_at: Timestamp::UNIX_EPOCH, fires: 1 }
    }

    #[test]
    fn each_limit_refuses_exactly_when_it_is_reached() {
        let keys = json!({"limits": {"day": {"runs": 2, "usd": 1}, "total": {"runs": 3, "usd": 2, "time": "1m"}}});
        let reason = |runs, usd, seconds| {
            decide(keys.clone(), usd, seconds, |standing| (standing.day_runs, standing.total_runs) = (runs, runs))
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
        assert_eq!(
            decide(json!({"limits": {"day": {"usd": 0, "tokens": 0}}}), 0, 0, |_| {}).reason,
            FireReason::Admitted
        );
    }

    #[test]
    fn each_mode_treats_a_busy_loop_in_its_own_way() {
        let verdicts = |waiting| {
            let busy = |mode| {
                decide(json!({"concurrency": {"mode": mode}}), 0, 0, |it| (it.is_running, it.waiting) = (true, waiting))
            };
            MODES.map(|mode| busy(mode).verdict.to_string()).join(" ")
        };
        assert_eq!(verdicts(None), "queued queued skipped queued queued started");
        assert_eq!(verdicts(Some(waiting())), "queued joined skipped skipped queued queued");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn no_fire_passes_a_limit_or_the_capacity(
            (mode, debounce, runs) in (prop::sample::select(&MODES[..]), prop::sample::select(&["0s", "5s"][..]), 0..4u64),
            [is_running, is_waiting, has_capacity, queue_is_full, disk_is_low] in any::<[bool; 5]>(),
        ) {
            let keys = json!({"concurrency": {"mode": mode, "debounce": debounce}, "limits": {"day": {"runs": 3}}});
            let admission = decide(keys, 0, 0, |it| {
                let waiting = is_waiting.then(waiting);
                *it = Standing { day_runs: runs, is_running, waiting, has_capacity, queue_is_full, disk_is_low, ..*it };
            });
            prop_assert!(!admission.makes_a_run() || (runs < 3 && !disk_is_low));
            match admission.verdict {
                Verdict::Started => prop_assert!(has_capacity && !is_waiting && debounce == "0s" && (mode == "allow" || !is_running)),
                Verdict::Queued => prop_assert!(!queue_is_full),
                Verdict::Joined => prop_assert!(is_waiting),
                Verdict::Skipped | Verdict::Refused | Verdict::Missed => prop_assert!(admission.detail.is_some()),
            }
        }
    }
}
