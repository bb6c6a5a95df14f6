//! Replays the past through a definition, and through the loop's current one beside it.
//!
//! Every verdict comes from the functions that admit real fires. A run that really took place is given its own length,
//! spend and outcome, and any other is a typical one. The loop is alone on the server.

mod past;
mod report;
mod runs;
mod stage;

use jiff::Timestamp;

pub use self::{
    past::{Call, Happening, Heard, Occasion, Past, PastRun},
    report::{Change, Decided, Report, Tally},
};
use self::{report::Scorer, stage::Stage};
use crate::{
    admission::Admission,
    budget::{Amount, ProjectLimits},
    definition::{Accounts, Trigger},
    loops::Loop,
    problem::Problem,
    schedule::Schedule,
};

const MOST_OCCASIONS: u32 = 1_000_000;

/// A loop to rehearse, with its roles filled in.
pub struct Cast {
    pub of: Loop,
    pub accounts: Accounts,
    pub is_priced: bool,
}

/// What both definitions are given alike.
pub struct Setting {
    /// The replay begins earlier than the report, so that the limits stand at `from` as they really did.
    pub begin: Timestamp,
    pub from: Timestamp,
    pub to: Timestamp,
    /// What the loop had used in all, by `begin`.
    pub earlier: (u64, Amount),
    pub project: ProjectLimits,
    pub capacity: u64,
    pub queue: u64,
    pub past: Past,
    /// Asked again and again, so that it can be given up.
    pub is_wanted: Box<dyn Fn() -> bool + Send>,
}

pub struct Rehearsal {
    setting: Setting,
    proposed: Stage,
    current: Option<Stage>,
    scorer: Scorer,
    occasions: u32,
}

impl Rehearsal {
    /// The events that either definition waits for.
    pub fn patterns(&self) -> Vec<String> {
        let triggers = self.current.iter().chain([&self.proposed]).flat_map(|stage| &stage.of.definition.triggers);
        triggers.flat_map(Trigger::patterns).cloned().collect()
    }

    pub fn new(setting: Setting, proposed: Cast, current: Option<Cast>) -> Result<Self, Problem> {
        let period = setting.to.duration_since(setting.begin).unsigned_abs();
        let triggers = current.iter().chain([&proposed]).flat_map(|cast| &cast.of.definition.triggers);
        if triggers
            .filter_map(Trigger::schedule)
            .any(|it| matches!(it, Schedule::Every(gap) if period / MOST_OCCASIONS > *gap))
        {
            return Err(too_long());
        }
        let proposed = Stage::new(proposed, &setting);
        let current = current.map(|cast| Stage::new(cast, &setting));
        Ok(Self { setting, proposed, current, scorer: Scorer::default(), occasions: 0 })
    }

    /// Takes them in the order of their times.
    pub fn replay(&mut self, at: Timestamp, happening: &Happening) -> Result<(), Problem> {
        self.pass_time(at)?;
        let setting = &self.setting;
        let decide = |stage: &mut Stage| stage.undergo(setting, at, happening);
        let proposed = decide(&mut self.proposed);
        let current = self.current.as_mut().and_then(decide);
        happening.occasion().map_or(Ok(()), |occasion| self.score(at, (occasion, happening.name()), proposed, current))
    }

    pub fn finish(mut self) -> Result<Report, Problem> {
        self.pass_time(self.setting.to)?;
        Ok(self.scorer.report(&self.setting, &self.proposed, self.current.as_ref()))
    }

    fn pass_time(&mut self, until: Timestamp) -> Result<(), Problem> {
        let next_slot = |all: &Self| all.current.iter().chain([&all.proposed]).filter_map(Stage::next_slot).min();
        while let Some(slot) = next_slot(self).filter(|slot| *slot <= until) {
            let claim = |stage: &mut Stage| stage.claim(&self.setting, slot).into_iter();
            let mut proposed = claim(&mut self.proposed);
            let mut current = self.current.as_mut().map(claim).unwrap_or_default();
            for _ in 0..proposed.len().max(current.len()) {
                self.score(slot, (Occasion::Slot(slot), "slot"), proposed.next(), current.next())?;
            }
        }
        self.current.iter_mut().chain([&mut self.proposed]).for_each(|stage| stage.pass_time(&self.setting, until));
        Ok(())
    }

    fn score(
        &mut self,
        at: Timestamp,
        cause: (Occasion, &str),
        proposed: Option<Admission>,
        current: Option<Admission>,
    ) -> Result<(), Problem> {
        self.occasions += 1;
        if self.occasions > MOST_OCCASIONS || !(self.setting.is_wanted)() {
            return Err(too_long());
        }
        if at >= self.setting.from {
            self.scorer.add(at, cause, proposed, self.current.is_some().then_some(current));
        }
        Ok(())
    }
}

fn too_long() -> Problem {
    Problem::new("the period has over a million fires, or takes too long to replay", "rehearse a shorter one")
        .at_key("since")
}
