//! Adds up the decisions of a rehearsal into its report.

use std::{cmp::Reverse, collections::VecDeque};

use jiff::Timestamp;

use super::{
    past::FireCause,
    report::{Change, ReasonCount, RehearsalReport, RehearsedFire, Tally},
    setup::RehearsalSetup,
    simulation::Simulation,
};
use crate::{
    fire::{Admission, FireReason, Verdict},
    money::Usd,
};

const FIRES_LISTED: usize = 200;

/// What each definition decided about one cause. A definition that the cause does not fire has no decision.
pub(super) struct Decisions<'a> {
    pub(super) at: Timestamp,
    pub(super) cause: FireCause,
    pub(super) cause_name: &'a str,
    pub(super) proposed: Option<Admission>,
    pub(super) current: Option<Admission>,
}

pub(super) struct ReportBuilder {
    proposed: Tally,
    /// The totals of the current definition, if the loop exists.
    current: Option<Tally>,
    changes: Vec<Change>,
    fires: VecDeque<RehearsedFire>,
}

impl ReportBuilder {
    pub(super) fn new(loop_exists: bool) -> Self {
        Self {
            proposed: Tally::default(),
            current: loop_exists.then(Tally::default),
            changes: Vec::new(),
            fires: VecDeque::new(),
        }
    }

    pub(super) fn add(&mut self, decisions: Decisions<'_>) {
        if self.current.is_some() && !are_alike(&decisions.current, &decisions.proposed) {
            self.count_change(&decisions);
        }
        let Decisions { at, cause, cause_name, proposed, current } = decisions;
        if let Some((tally, admission)) = self.current.as_mut().zip(current) {
            tally.add(admission);
        }
        if let Some(admission) = proposed {
            let event_id = if let FireCause::Event(id) = cause { Some(id) } else { None };
            self.proposed.add(admission.clone());
            self.fires.push_front(RehearsedFire { at, cause: cause_name.into(), event_id, admission });
            self.fires.truncate(FIRES_LISTED);
        }
    }

    pub(super) fn build(
        mut self,
        setup: &RehearsalSetup,
        proposed: &Simulation,
        current: Option<&Simulation>,
    ) -> RehearsalReport {
        self.changes.sort_by_key(|change| (Reverse(change.count), change.at));
        RehearsalReport {
            from: setup.from,
            to: setup.to,
            past_runs: setup.past.count(),
            typical_run_seconds: setup.past.typical.length.as_secs_f64(),
            proposed: self.proposed.with_costs(proposed, setup),
            current: self.current.zip(current).map(|(tally, simulation)| tally.with_costs(simulation, setup)),
            changes: self.changes,
            fires: self.fires.into(),
        }
    }

    /// Counts a difference together with earlier ones of its kind, and keeps the details of the latest.
    fn count_change(&mut self, Decisions { at, cause_name, proposed, current, .. }: &Decisions<'_>) {
        let is_same_kind = |known: &Change| are_alike(&known.current, current) && are_alike(&known.proposed, proposed);
        let earlier = self.changes.iter().position(is_same_kind).map(|index| self.changes.swap_remove(index));
        self.changes.push(Change {
            current: current.clone(),
            proposed: proposed.clone(),
            count: earlier.map_or(0, |change| change.count) + 1,
            cause: (*cause_name).into(),
            at: *at,
        });
    }
}

impl Tally {
    fn add(&mut self, admission: Admission) {
        let count = match admission.verdict {
            Verdict::Started => &mut self.started,
            Verdict::Queued => &mut self.queued,
            Verdict::Joined => &mut self.joined,
            Verdict::Skipped | Verdict::Missed => &mut self.skipped,
            Verdict::Refused => &mut self.refused,
        };
        *count += 1;
        match self.reasons.iter_mut().find(|known| kind(&known.admission) == kind(&admission)) {
            Some(known) => *known = ReasonCount { admission, count: known.count + 1 },
            None => self.reasons.push(ReasonCount { admission, count: 1 }),
        }
    }

    /// Completes the totals with the runs that the simulation made, and with what those could cost.
    fn with_costs(mut self, simulation: &Simulation, setup: &RehearsalSetup) -> Self {
        let caps = simulation.loop_.definition.limits.caps;
        let no_limit = Usd(u64::MAX);
        let run_cap = caps.run.usd.unwrap_or(no_limit);
        let day_cap = caps.day.usd.unwrap_or(no_limit).min(setup.project.day.usd.unwrap_or(no_limit));
        let total_cap = caps.total.usd.unwrap_or(no_limit);
        let days = simulation.counters.reported.values();
        let worst = days.clone().fold(Usd(0), |sum, day| sum + run_cap.times(day.runs).min(day_cap)).min(total_cap);
        let likely = days.clone().fold(Usd(0), |sum, day| sum + day.spent.usd).min(worst);
        self.reasons.sort_by_key(|reason| Reverse(reason.count));
        Self {
            runs: days.map(|day| day.runs).sum(),
            worst_case_usd: simulation.is_priced.then_some(worst),
            likely_usd: (simulation.is_priced && setup.past.count() > 0).then_some(likely),
            ..self
        }
    }
}

/// Whether two decisions differ at most in their detail.
fn are_alike(first: &Option<Admission>, second: &Option<Admission>) -> bool {
    first.as_ref().map(kind) == second.as_ref().map(kind)
}

fn kind(admission: &Admission) -> (Verdict, FireReason) {
    (admission.verdict, admission.reason)
}
