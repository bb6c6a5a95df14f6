//! What becomes of a fire: the one rule through which every run is made.

use jiff::Timestamp;

use super::{
    pending_run::PendingRun,
    start::{QueueFacts, WaitReason, may_start},
};
use crate::{
    budget::{Account, Scope},
    definition::{Definition, Limits, Mode},
    fire::{Admission, FireReason, Source, Verdict},
    ids::RunId,
    loops::{LoopStatus, State},
    models::usage::Amount,
    money::Usd,
    run::approval::MOST_WAITING,
    units::show_duration,
};

/// The number of fires that may join one run. It bounds the size of a prompt, which carries the payload of each fire.
const MOST_FIRES_IN_A_RUN: u64 = 100;

/// What the loop has used, what it is doing, and what the machine has left.
#[derive(Clone, Copy, Debug)]
pub struct AdmissionFacts<'a> {
    pub state: &'a State,
    pub created_at: Timestamp,
    pub day_runs: u64,
    pub total_runs: u64,
    /// The loop's runs of the last 24 hours that go back to the same issue or pull request.
    pub issue_runs: u64,
    /// The runs of the last 24 hours of all loops in the loop's pool.
    pub pool_runs: u64,
    /// Whether the trigger is exclusive, and its last run unfinished.
    pub trigger_is_busy: bool,
    pub day: Account,
    pub total: Account,
    pub project: Account,
    pub project_runs: u64,
    pub project_run_limit: Option<u64>,
    pub queue: QueueFacts<'a>,
    /// The loop's newest queued run that has the same keys.
    pub newest_queued: Option<NewestQueued>,
    pub queue_is_full: bool,
    pub disk_is_low: bool,
}

/// A queued run that a later fire could join.
#[derive(Clone, Copy, Debug)]
pub struct NewestQueued {
    pub run: RunId,
    pub ready_at: Timestamp,
    pub fires: u64,
    /// Whether it goes on with earlier work because of a message, and so takes no further payload.
    pub is_for_a_message: bool,
}

/// Decides whether a fire starts a run, queues one, joins one, or is skipped or refused.
pub fn admit(
    definition: &Definition,
    source: Source,
    run: &PendingRun,
    facts: &AdmissionFacts<'_>,
    now: Timestamp,
) -> Admission {
    let decided = by_status(facts.state)
        .or_else(|| by_overlap(definition, run, facts, now).filter(|_| source != Source::Message))
        .or_else(|| by_limits(&definition.limits, source, facts, now));
    decided.unwrap_or_else(|| match may_start(run, &facts.queue, now) {
        Ok(()) => Admission { verdict: Verdict::Started, reason: FireReason::Admitted, detail: None },
        Err(_) if facts.queue_is_full => {
            Admission::new(Verdict::Refused, FireReason::QueueFull, "the server's queue is full")
        }
        Err(reason) => queued(definition, reason),
    })
}

/// Refuses the fires of a loop that is not active. It needs few facts, so callers ask it before they gather the rest.
pub fn by_status(state: &State) -> Option<Admission> {
    let reason = match state.status {
        _ if state.is_archived() => {
            return Some(Admission::new(Verdict::Refused, FireReason::Archived, "the loop is archived"));
        }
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

/// Says why a run is in the queue.
pub fn queued(definition: &Definition, reason: WaitReason) -> Admission {
    let (reason, detail) = match reason {
        WaitReason::LoopHalted => (FireReason::Paused, "it waits for the loop to be resumed".to_owned()),
        WaitReason::Debounce => (
            FireReason::Debounce,
            format!("it waits {} for further fires", show_duration(definition.concurrency.debounce)),
        ),
        WaitReason::TooManyOpen => (FireReason::TooManyOpen, format!("it waits, as {}", too_many_open(definition))),
        WaitReason::TooManyWaiting => (FireReason::TooManyWaiting, format!("it waits, as {}", too_many_waiting())),
        WaitReason::KeyBusy => {
            (FireReason::Busy, "it waits for an earlier run with the same concurrency key".to_owned())
        }
        WaitReason::Backoff | WaitReason::NoCapacity => (FireReason::NoCapacity, no_capacity(definition)),
    };
    Admission::new(Verdict::Queued, reason, detail)
}

/// Joins or skips a fire if the loop's other runs call for that.
fn by_overlap(
    definition: &Definition,
    run: &PendingRun,
    facts: &AdmissionFacts<'_>,
    now: Timestamp,
) -> Option<Admission> {
    let joinable = facts.newest_queued.filter(|queued| queued.fires < MOST_FIRES_IN_A_RUN && !queued.is_for_a_message);
    Some(match run.mode {
        _ if facts.trigger_is_busy => {
            Admission::new(Verdict::Skipped, FireReason::Busy, "the trigger's last run is unfinished")
        }
        _ if !definition.concurrency.debounce.is_zero() && joinable.is_some_and(|queued| queued.ready_at > now) => {
            Admission::new(Verdict::Joined, FireReason::Debounce, "it came within the debounce of a waiting run")
        }
        Mode::Join if joinable.is_some() => Admission::new(Verdict::Joined, FireReason::Waiting, "a run is waiting"),
        Mode::Skip | Mode::SkipIfWaiting if facts.newest_queued.is_some() => {
            Admission::new(Verdict::Skipped, FireReason::Waiting, "a run is waiting")
        }
        Mode::Skip if facts.queue.is_busy(run) => {
            Admission::new(Verdict::Skipped, FireReason::Busy, "a run is going on")
        }
        Mode::Skip if facts.queue.has_too_many_open(run) => {
            Admission::new(Verdict::Skipped, FireReason::TooManyOpen, too_many_open(definition))
        }
        Mode::Skip if facts.queue.has_too_many_waiting() => {
            Admission::new(Verdict::Skipped, FireReason::TooManyWaiting, too_many_waiting())
        }
        Mode::Queue | Mode::Join | Mode::Skip | Mode::SkipIfWaiting | Mode::Replace | Mode::Allow => return None,
    })
}

fn no_capacity(definition: &Definition) -> String {
    let place = definition.runs_on.as_ref().map(|label| format!("a worker labelled `{label}`"));
    format!(
        "it waits for room on {}, or for a run that is backing off",
        place.as_deref().unwrap_or("a server or a worker")
    )
}

fn too_many_open(definition: &Definition) -> String {
    format!("deliver.max_open is {}, and so many pull requests are open or on their way", definition.deliver.max_open)
}

fn too_many_waiting() -> String {
    format!("{MOST_WAITING} of the loop's runs wait for approval")
}

/// Refuses a fire that would pass a limit, naming the first such limit.
fn by_limits(limits: &Limits, source: Source, facts: &AdmissionFacts<'_>, now: Timestamp) -> Option<Admission> {
    let runs = |scope: Scope, limit: Option<u64>, used: u64| {
        limit.filter(|limit| used >= *limit).map(|limit| format!("{}.runs is {limit}, with {used} used", scope.key()))
    };
    // A person who starts a run may use up the last of a budget.
    let is_by_a_person = matches!(source, Source::CommandLine | Source::Message);
    let spent = |account, runs| spent(account, if is_by_a_person { u64::MAX } else { runs });
    let expired = limits.total_time.filter(|_| limits.deadline(facts.created_at).is_some_and(|end| now >= end));
    let refusals = [
        (FireReason::TotalTime, expired.map(|time| format!("limits.total.time of {} has passed", show_duration(time)))),
        (FireReason::TotalRuns, runs(Scope::Total, limits.total_runs, facts.total_runs)),
        (FireReason::TotalBudget, spent(&facts.total, facts.total_runs)),
        (FireReason::DayRuns, runs(Scope::Day, Some(limits.day_runs), facts.day_runs)),
        (
            FireReason::IssueRuns,
            (facts.issue_runs >= limits.runs_per_issue)
                .then(|| format!("limits.day.runs_per_issue is {}, and all are used", limits.runs_per_issue)),
        ),
        (FireReason::DayBudget, spent(&facts.day, facts.day_runs)),
        (FireReason::ProjectRuns, runs(Scope::Project, facts.project_run_limit, facts.project_runs)),
        (
            FireReason::PoolRuns,
            (limits.pool.as_ref().and_then(|pool| pool.runs).filter(|most| facts.pool_runs >= *most))
                .map(|most| format!("limits.pool.runs is {most}, and all are used")),
        ),
        (FireReason::ProjectBudget, spent(&facts.project, u64::MAX)),
        (FireReason::LowDisk, facts.disk_is_low.then(|| "the server's disk is nearly full".to_owned())),
    ];
    refusals.into_iter().find_map(|(reason, detail)| Some(Admission::new(Verdict::Refused, reason, detail?)))
}

/// Describes the cap whose remainder would not pay for an average run so far, if there is one. Such a run would be cut
/// off half done, and paid for. Open reservations mostly come back, so they refuse no run; the gateway holds the cap in
/// any case.
fn spent(account: &Account, runs: u64) -> Option<String> {
    let average = |used: u64| used.div_ceil(runs.max(1));
    let more = Amount { tokens: average(account.used.tokens), usd: Usd(average(account.used.usd.0)) };
    let limit = account.passed_by(more).filter(|_| account.open_calls == 0)?;
    Some(if runs == u64::MAX { limit } else { format!("{limit}, and what is left would not pay for an average run") })
}
