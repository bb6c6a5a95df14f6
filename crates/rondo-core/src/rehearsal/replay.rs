//! Feeds the history to the simulation of each definition, and hands their decisions to the report.

use jiff::Timestamp;

use super::{
    past::{FireCause, HistoryItem},
    report::RehearsalReport,
    report_builder::{Decisions, ReportBuilder},
    setup::{RehearsalSetup, RehearsedLoop},
    simulation::Simulation,
};
use crate::{definition::Trigger, problem::Problem, schedule::Schedule};

const MOST_FIRES: u32 = 1_000_000;

/// A rehearsal that is under way.
pub struct Rehearsal {
    setup: RehearsalSetup,
    proposed: Simulation,
    /// The simulation of the current definition, if the loop exists.
    current: Option<Simulation>,
    report: ReportBuilder,
    fires_replayed: u32,
}

impl Rehearsal {
    /// Begins a rehearsal, unless a schedule is plainly too frequent for the period.
    pub fn new(
        setup: RehearsalSetup,
        proposed: RehearsedLoop,
        current: Option<RehearsedLoop>,
    ) -> Result<Self, Problem> {
        let period = setup.to.duration_since(setup.begin).unsigned_abs();
        let is_too_frequent =
            |schedule: &Schedule| matches!(schedule, Schedule::Every(gap) if period / MOST_FIRES > *gap);
        let triggers = current.iter().chain([&proposed]).flat_map(|rehearsed| &rehearsed.loop_.definition.triggers);
        if triggers.filter_map(Trigger::schedule).any(is_too_frequent) {
            return Err(too_long());
        }
        let proposed = Simulation::new(proposed, &setup);
        let current = current.map(|current| Simulation::new(current, &setup));
        let report = ReportBuilder::new(current.is_some());
        Ok(Self { setup, proposed, current, report, fires_replayed: 0 })
    }

    /// Lists the patterns of the events that either definition waits for.
    pub fn patterns(&self) -> Vec<String> {
        let triggers = self.simulations().flat_map(|simulation| &simulation.loop_.definition.triggers);
        triggers.flat_map(Trigger::patterns).cloned().collect()
    }

    /// Replays one item of the history. The items must be given in the order of their times.
    pub fn replay(&mut self, at: Timestamp, item: &HistoryItem) -> Result<(), Problem> {
        self.advance_to(at)?;
        let replay = |simulation: &mut Simulation| simulation.replay(&self.setup, at, item);
        let proposed = replay(&mut self.proposed);
        let current = self.current.as_mut().and_then(replay);
        let Some(cause) = item.cause() else { return Ok(()) };
        self.record(Decisions { at, cause, cause_name: item.name(), proposed, current })
    }

    /// Lets the rest of the period pass, and gives the report.
    pub fn finish(mut self) -> Result<RehearsalReport, Problem> {
        self.advance_to(self.setup.to)?;
        Ok(self.report.build(&self.setup, &self.proposed, self.current.as_ref()))
    }

    fn simulations(&self) -> impl Iterator<Item = &Simulation> {
        self.current.iter().chain([&self.proposed])
    }

    fn next_slot(&self) -> Option<Timestamp> {
        self.simulations().filter_map(Simulation::next_slot).min()
    }

    /// Moves both simulations on to `until`, firing their schedules on the way.
    fn advance_to(&mut self, until: Timestamp) -> Result<(), Problem> {
        while let Some(slot) = self.next_slot().filter(|slot| *slot <= until) {
            let fire = |simulation: &mut Simulation| simulation.fire_schedules(&self.setup, slot).into_iter();
            let mut proposed = fire(&mut self.proposed);
            let mut current = self.current.as_mut().map(fire).unwrap_or_default();
            for _ in 0..proposed.len().max(current.len()) {
                self.record(Decisions {
                    at: slot,
                    cause: FireCause::Slot(slot),
                    cause_name: "slot",
                    proposed: proposed.next(),
                    current: current.next(),
                })?;
            }
        }
        for simulation in self.current.iter_mut().chain([&mut self.proposed]) {
            simulation.advance_to(&self.setup, until);
        }
        Ok(())
    }

    /// Adds a fire to the report if it lies in the reported period. Fails once the rehearsal is to be given up.
    fn record(&mut self, decisions: Decisions<'_>) -> Result<(), Problem> {
        self.fires_replayed += 1;
        if self.fires_replayed > MOST_FIRES || !(self.setup.is_wanted)() {
            return Err(too_long());
        }
        if decisions.at >= self.setup.from {
            self.report.add(decisions);
        }
        Ok(())
    }
}

fn too_long() -> Problem {
    Problem::new("the period has over a million fires, or takes too long to replay", "rehearse a shorter one")
        .at_key("since")
}
