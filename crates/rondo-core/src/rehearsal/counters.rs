//! What a rehearsed loop has used of its limits. These counters stand in for the store's ledger.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::setup::RehearsalSetup;
use crate::{
    budget::{Account, Cap},
    fire::ROLLING_DAY,
    models::usage::Amount,
};

/// The runs and the spend of one period.
#[derive(Clone, Copy, Default)]
pub(super) struct Counter {
    pub(super) runs: u64,
    pub(super) spent: Amount,
}

pub(super) struct Counters {
    pub(super) total: Counter,
    /// The runs that were admitted in the reported period, by the loop's day on which that was.
    pub(super) reported: BTreeMap<Date, Counter>,
    reported_from: Timestamp,
    /// The loop's time zone. A project's days are those of UTC.
    zone: TimeZone,
    loop_days: HashMap<Date, Counter>,
    project_days: HashMap<Date, Counter>,
    recent: RecentRuns,
    recent_by_issue: HashMap<String, RecentRuns>,
}

/// The times at which runs were admitted, oldest first.
#[derive(Default)]
struct RecentRuns(VecDeque<Timestamp>);

impl Counters {
    pub(super) fn new(setup: &RehearsalSetup, zone: TimeZone) -> Self {
        let (runs, spent) = setup.earlier;
        Self {
            total: Counter { runs, spent },
            reported: BTreeMap::new(),
            reported_from: setup.from,
            zone,
            loop_days: HashMap::new(),
            project_days: HashMap::new(),
            recent: RecentRuns::default(),
            recent_by_issue: HashMap::new(),
        }
    }

    pub(super) fn loop_day(&self, now: Timestamp) -> Counter {
        self.loop_days.get(&date(&self.zone, now)).copied().unwrap_or_default()
    }

    pub(super) fn project_day(&self, now: Timestamp) -> Counter {
        self.project_days.get(&date(&TimeZone::UTC, now)).copied().unwrap_or_default()
    }

    /// Counts the runs of the last 24 hours.
    pub(super) fn recent_runs(&mut self, now: Timestamp) -> u64 {
        self.recent.count(now)
    }

    /// Counts the runs of the last 24 hours that go back to one issue or pull request.
    pub(super) fn recent_runs_for(&mut self, origin_issue: &str, now: Timestamp) -> u64 {
        self.recent_by_issue.get_mut(origin_issue).map_or(0, |recent| recent.count(now))
    }

    pub(super) fn add_run(&mut self, origin_issue: Option<&str>, now: Timestamp) {
        self.update(now, now, |counter| counter.runs += 1);
        self.recent.0.push_back(now);
        if let Some(issue) = origin_issue {
            self.recent_by_issue.entry(issue.to_owned()).or_default().0.push_back(now);
        }
    }

    /// Takes a run that never began out of the days and the total. It still counts among the last 24 hours' runs.
    pub(super) fn remove_run(&mut self, admitted_at: Timestamp) {
        self.update(admitted_at, admitted_at, |counter| counter.runs -= 1);
    }

    /// Books a run's whole spend at the moment when the run ends.
    pub(super) fn add_spend(&mut self, admitted_at: Timestamp, spent: Amount, now: Timestamp) {
        self.update(admitted_at, now, |counter| counter.spent = counter.spent + spent);
    }

    /// Changes the total, the days in which `at` lies, and the reported day on which the run was admitted.
    fn update(&mut self, admitted_at: Timestamp, at: Timestamp, change: impl Fn(&mut Counter)) {
        change(&mut self.total);
        change(self.loop_days.entry(date(&self.zone, at)).or_default());
        change(self.project_days.entry(date(&TimeZone::UTC, at)).or_default());
        if admitted_at >= self.reported_from {
            change(self.reported.entry(date(&self.zone, admitted_at)).or_default());
        }
    }
}

impl Counter {
    /// Sets the spend against a cap. A rehearsal has no open model calls, so nothing is reserved.
    pub(super) fn account(self, cap: Cap) -> Account {
        Account { cap, used: self.spent, reserved: Amount::default(), open_calls: 0, is_a_share: false }
    }
}

impl RecentRuns {
    /// Forgets the runs that are 24 hours old, and counts the rest.
    fn count(&mut self, now: Timestamp) -> u64 {
        while self.0.pop_front_if(|time| now.duration_since(*time) >= ROLLING_DAY).is_some() {}
        self.0.len() as u64
    }
}

fn date(zone: &TimeZone, time: Timestamp) -> Date {
    zone.to_datetime(time).date()
}
