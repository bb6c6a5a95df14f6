//! A loop's limits and their defaults. No limit can be switched off.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    budget::{Cap, Scope},
    definition::{
        names::plain_name,
        ranges::{count_within, positive_count, positive_time, size_within},
        reader::Table,
        written::{DayLimitKeys, LimitKeys, PoolKeys, RunLimitKeys, TotalLimitKeys},
    },
    money::Usd,
    units::{self, GIB, KIB, MIB},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub run: RunLimits,
    pub day_runs: u64,
    /// The most runs in any 24 hours for one issue or pull request, and for all that runs opened in answer to it.
    pub runs_per_issue: u64,
    pub total_runs: Option<u64>,
    pub total_time: Option<Duration>,
    /// The number of failures in a row that pause the loop.
    pub failures: u64,
    pub failure_policy: FailurePolicy,
    pub pool: Option<Pool>,
    /// How long the loop may go without a good run before its owner is told.
    pub overdue: Option<Duration>,
    pub caps: Caps,
}

/// The most that a loop may spend in one run, in one day, and in its whole life.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caps {
    pub run: Cap,
    pub day: Cap,
    pub total: Cap,
}

/// What brings a loop nearer to pausing itself, besides a failed run. The key `limits.strict` switches all of it on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FailurePolicy {
    /// A run that was cancelled counts as a failure, unless a later fire replaced it.
    pub counts_cancelled_runs: bool,
    /// A fire that is refused for lack of a day's budget counts as a failure.
    pub counts_budget_refusals: bool,
    /// Resuming the loop does not reset its count of failures.
    pub keeps_count_on_resume: bool,
    /// The loop pauses when the connection to one of its repositories is deleted.
    pub pauses_without_connection: bool,
}

impl FailurePolicy {
    fn new(is_strict: bool) -> Self {
        Self {
            counts_cancelled_runs: is_strict,
            counts_budget_refusals: is_strict,
            keeps_count_on_resume: is_strict,
            pauses_without_connection: is_strict,
        }
    }
}

/// Limits on all of a project's loops that name the same pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: String,
    /// The most loops that may name the pool.
    pub loops: Option<u64>,
    /// The most runs that the pool's loops may start in any 24 hours.
    pub runs: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunLimits {
    pub time: Duration,
    pub idle: Duration,
    pub attempts: u64,
    /// The most attempts in a row with the same result and the same failing check.
    pub no_progress: u64,
    pub memory: u64,
    pub disk: u64,
    pub processes: u64,
    /// The most bytes of the transcript.
    pub log: u64,
}

impl Limits {
    /// Gives the time at which `total.time` ends for a loop that was made at `created_at`.
    pub fn deadline(&self, created_at: Timestamp) -> Option<Timestamp> {
        created_at.checked_add(self.total_time?).ok()
    }

    pub(crate) fn read(root: &Table<'_>) -> Self {
        let limits = root.table("limits", LimitKeys::NAMES);
        let run = limits.table("run", RunLimitKeys::NAMES);
        let day = limits.table("day", DayLimitKeys::NAMES);
        let total = limits.table("total", TotalLimitKeys::NAMES);
        let pool = limits.table("pool", PoolKeys::NAMES);
        let loops = positive_count(&pool, "loops");
        let runs = positive_count(&pool, "runs");
        Self {
            failure_policy: FailurePolicy::new(limits.flag("strict") == Some(true)),
            pool: pool.require("name").and_then(|name| name.checked_text(plain_name)).map(|name| Pool {
                name,
                loops,
                runs,
            }),
            run: RunLimits {
                time: positive_time(&run, "time").unwrap_or(Duration::from_mins(30)),
                idle: positive_time(&run, "idle").unwrap_or(Duration::from_mins(10)),
                attempts: count_within(&run, "attempts", 1..=1000).unwrap_or(3),
                no_progress: positive_count(&run, "no_progress").unwrap_or(3),
                memory: size_within(&run, "memory", 16 * MIB..=4096 * GIB).unwrap_or(4 * GIB),
                disk: size_within(&run, "disk", MIB..=65536 * GIB).unwrap_or(20 * GIB),
                processes: count_within(&run, "processes", 8..=1_000_000).unwrap_or(4096),
                log: size_within(&run, "log", 4 * KIB..=64 * MIB).unwrap_or(8 * MIB),
            },
            day_runs: positive_count(&day, "runs").unwrap_or(100),
            runs_per_issue: positive_count(&day, "runs_per_issue").unwrap_or(10),
            total_runs: positive_count(&total, "runs"),
            total_time: positive_time(&total, "time"),
            failures: positive_count(&limits, "failures").unwrap_or(5),
            overdue: positive_time(&limits, "overdue"),
            caps: Caps {
                run: cap(&run, Scope::Run, Some((Usd::dollars(5), 20_000_000))),
                day: cap(&day, Scope::Day, Some((Usd::dollars(25), 100_000_000))),
                total: cap(&total, Scope::Total, None),
            },
        }
    }
}

fn cap(table: &Table<'_>, scope: Scope, default: Option<(Usd, u64)>) -> Cap {
    let usd = table.parse("usd", str::parse);
    Cap {
        scope,
        usd_is_written: usd.is_some(),
        usd: usd.or(default.map(|(usd, _)| usd)),
        tokens: table.parse("tokens", units::count).or(default.map(|(_, tokens)| tokens)),
    }
}
