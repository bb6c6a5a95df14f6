//! A fire is one request to run a loop, together with what was decided about it. The serialised names are public.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ids::{EventId, FireId, LoopId, RunId},
    problem::Problem,
    string_enum,
};

/// The span over which `limits.day.runs_per_issue` and `limits.pool.runs` count runs.
pub const ROLLING_DAY: SignedDuration = SignedDuration::from_hours(24);

string_enum! {
    /// What became of a fire. `started` and `queued` made a run, `joined` added the fire to an unfinished run, `skipped` and
    /// `refused` made none, and `missed` is a scheduled time that passed too long ago.
    pub enum Verdict { Started, Queued, Joined, Skipped, Refused, Missed }
}

string_enum! {
    /// Why a fire had its verdict.
    pub enum FireReason {
        Admitted, Busy, Waiting, Debounce, NoCapacity, TooLate, Filtered, Untrusted, OwnWrite, ChainTooDeep, TooManyOpen,
        TooManyWaiting, Unfinished, Repeated, NothingAsked, TargetFails, FollowedUp, Decided, NotAddressed, NotWaiting, InvalidMessage, TooManyMessages,
        Paused, Ended, Archived, OwnerInactive, NoTrigger, InvalidRole, InvalidOverride, MissingEquipment, MissingInput,
        QueueFull, LowDisk, OrgSuspended, ShuttingDown, Unreadable,
        DayRuns, IssueRuns, DayBudget, TotalRuns, TotalBudget, TotalTime, ProjectRuns, ProjectBudget, PoolRuns,
    }
}

string_enum! {
    /// Where a fire came from.
    pub enum Source { Api, Schedule, Event, FollowUp, CommandLine, Message }
}

/// One request to run a loop, and what was decided about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fire {
    pub id: FireId,
    pub loop_id: LoopId,
    #[serde(flatten)]
    pub admission: Admission,
    /// The run that the fire made or joined.
    pub run_id: Option<RunId>,
    pub source: Source,
    pub fired_by: Option<String>,
    /// The name of the trigger, or else its kind.
    pub trigger: Option<String>,
    pub event_id: Option<EventId>,
    /// The first of the scheduled times that this record stands for.
    #[schemars(with = "Option<String>")]
    pub slot: Option<Timestamp>,
    /// The last of those times, if there are several.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub last_slot: Option<Timestamp>,
    /// The number of fires that this record stands for, such as several missed times of a schedule.
    pub count: u64,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Whether this is the answer to an earlier call with the same idempotency key.
    #[serde(skip)]
    pub is_replay: bool,
}

/// What was decided about a fire, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Admission {
    pub verdict: Verdict,
    pub reason: FireReason,
    /// The reason in words.
    pub detail: Option<String>,
}

impl Fire {
    pub fn new(id: FireId, loop_id: LoopId, source: Source, admission: Admission, now: Timestamp) -> Self {
        Self {
            id,
            loop_id,
            admission,
            run_id: None,
            source,
            fired_by: None,
            trigger: None,
            event_id: None,
            slot: None,
            last_slot: None,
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

    /// Skips an event that reports one of the loop's own writes.
    pub fn own_write() -> Self {
        Self::new(Verdict::Skipped, FireReason::OwnWrite, "the loop itself has caused the event")
    }

    /// Whether some run has taken the fire.
    pub fn is_accepted(&self) -> bool {
        self.makes_a_run() || self.verdict == Verdict::Joined
    }

    pub fn makes_a_run(&self) -> bool {
        matches!(self.verdict, Verdict::Started | Verdict::Queued)
    }
}
