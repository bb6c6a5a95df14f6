//! A loop's limits and their defaults. No limit can be switched off.

use std::time::Duration;

use super::{plain_name, reader::Table};
use crate::{
    budget::{Cap, Scope},
    money::Usd,
    problem::Problem,
    units::{self, GIB, KIB, MIB, show_size},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    pub run: RunLimits,
    pub day_runs: u64,
    /// In any 24 hours, for one issue or pull request and all that runs made in answer to it.
    pub runs_per_issue: u64,
    pub total_runs: Option<u64>,
    pub total_time: Option<Duration>,
    pub failures: u64,
    /// Whether a cancelled run and a fire with no budget count as failures, a resume keeps their count, and the loss of a
    /// connection pauses the loop.
    pub strict: bool,
    pub pool: Option<Pool>,
    /// How long it may go without a good run before its owner is told.
    pub overdue: Option<Duration>,
    /// For the run, the day and the loop's whole life, in that order.
    pub caps: [Cap; 3],
}

/// Limits on all of a project's loops that name the same pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: String,
    pub loops: Option<u64>,
    /// In any 24 hours.
    pub runs: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunLimits {
    pub time: Duration,
    pub idle: Duration,
    pub attempts: u64,
    pub no_progress: u64,
    pub memory: u64,
    pub disk: u64,
    pub processes: u64,
    pub log: u64,
}

impl Limits {
    pub(super) fn read(root: &Table<'_>) -> Self {
        let limits = root.table("limits", &["run", "day", "total", "failures", "strict", "pool", "overdue"]);
        let run = limits.table(
            "run",
            &["time", "idle", "attempts", "no_progress", "usd", "tokens", "memory", "disk", "processes", "log"],
        );
        let day = limits.table("day", &["runs", "runs_per_issue", "usd", "tokens"]);
        let total = limits.table("total", &["runs", "usd", "tokens", "time"]);
        let pool = limits.table("pool", &["name", "loops", "runs"]);
        let loops = pool.parse("loops", at_least_one);
        let runs = pool.parse("runs", at_least_one);
        Self {
            strict: limits.flag("strict") == Some(true),
            pool: pool.require("name").and_then(|name| name.parse(plain_name)).map(|name| Pool { name, loops, runs }),
            run: RunLimits {
                time: run.parse("time", some_time).unwrap_or(Duration::from_mins(30)),
                idle: run.parse("idle", some_time).unwrap_or(Duration::from_mins(10)),
                attempts: run.parse("attempts", count_within(1, 1000)).unwrap_or(3),
                no_progress: run.parse("no_progress", at_least_one).unwrap_or(3),
                memory: run.parse("memory", size_within(16 * MIB, 4096 * GIB)).unwrap_or(4 * GIB),
                disk: run.parse("disk", size_within(MIB, 65536 * GIB)).unwrap_or(20 * GIB),
                processes: run.parse("processes", count_within(8, 1_000_000)).unwrap_or(4096),
                log: run.parse("log", size_within(4 * KIB, 64 * MIB)).unwrap_or(8 * MIB),
            },
            day_runs: day.parse("runs", at_least_one).unwrap_or(100),
            runs_per_issue: day.parse("runs_per_issue", at_least_one).unwrap_or(10),
            total_runs: total.parse("runs", at_least_one),
            total_time: total.parse("time", some_time),
            failures: limits.parse("failures", at_least_one).unwrap_or(5),
            overdue: limits.parse("overdue", some_time),
            caps: [
                cap(&run, Scope::Run, Some((Usd::dollars(5), 20_000_000))),
                cap(&day, Scope::Day, Some((Usd::dollars(25), 100_000_000))),
                cap(&total, Scope::Total, None),
            ],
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

pub(super) fn some_time(text: &str) -> Result<Duration, Problem> {
    match units::duration(text)? {
        Duration::ZERO => Err(Problem::new("it is zero, and no limit can be switched off", "give a longer time")),
        duration => Ok(duration),
    }
}

pub(super) fn at_least_one(text: &str) -> Result<u64, Problem> {
    match units::count(text)? {
        0 => Err(Problem::new("it is zero, and no limit can be switched off", "give 1 or more")),
        count => Ok(count),
    }
}

fn count_within(least: u64, most: u64) -> impl Fn(&str) -> Result<u64, Problem> {
    move |text| within(text, units::count(text)?, least, most, |count| count.to_string())
}

fn size_within(least: u64, most: u64) -> impl Fn(&str) -> Result<u64, Problem> {
    move |text| within(text, units::size(text)?, least, most, show_size)
}

fn within(text: &str, value: u64, least: u64, most: u64, show: fn(u64) -> String) -> Result<u64, Problem> {
    if (least..=most).contains(&value) {
        return Ok(value);
    }
    Err(Problem::new(format!("`{text}` is out of range"), format!("give from {} to {}", show(least), show(most))))
}
