//! When a definition fires and the most that it can cost, judged by its keys alone. The serialised names are public.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    definition::{Definition, Limits, Trigger},
    loops::Loop,
    money::Usd,
    schedule::Schedule,
};

/// The number of coming slots that a forecast lists.
const SLOTS_LISTED: usize = 10;
const MOST_SLOTS_COUNTED: u64 = 300;

/// When a loop would fire, and the most that it could cost.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Forecast {
    /// A description of each trigger, in words.
    pub triggers: Vec<String>,
    /// The next times at which a schedule fires the loop.
    #[schemars(with = "Vec<String>")]
    pub next: Vec<Timestamp>,
    /// The most that the loop's limits let it spend. It is null for a local model with no price, to which dollar limits
    /// do not apply.
    pub worst_case: Option<WorstCase>,
    /// The most that the loop can spend if only its schedules fire it.
    pub by_schedule: Option<WorstCase>,
    pub warnings: Vec<String>,
}

impl Forecast {
    /// Forecasts a loop as it would be once saved, when a new `every` has its first slot at once.
    pub fn of_loop(loop_: &Loop, is_priced: bool, now: Timestamp) -> Self {
        let next = loop_.state.cursors.upcoming(&loop_.definition, SLOTS_LISTED);
        Self::new(&loop_.definition, next, is_priced, loop_.created_at, now)
    }

    pub fn of(definition: &Definition, is_priced: bool, from: Timestamp) -> Self {
        let next = definition.next_slots(Timestamp::from_second(from.as_second()).unwrap_or(from), SLOTS_LISTED);
        Self::new(definition, next, is_priced, from, from)
    }

    fn new(
        definition: &Definition,
        next: Vec<Timestamp>,
        is_priced: bool,
        created_at: Timestamp,
        now: Timestamp,
    ) -> Self {
        let deadline = definition.limits.deadline(created_at);
        let most = WorstCase::of(&definition.limits).until(deadline, &definition.zone(), now);
        Self {
            triggers: definition.triggers.iter().map(Trigger::in_words).collect(),
            next: next.into_iter().filter(|slot| deadline.is_none_or(|end| *slot < end)).collect(),
            worst_case: is_priced.then_some(most),
            by_schedule: most.by_schedules(definition, now, deadline).filter(|_| is_priced),
            warnings: definition.schedule_warnings().collect(),
        }
    }
}

/// The most that a loop can spend in a day, and in 31 days.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct WorstCase {
    pub day_usd: Usd,
    pub month_usd: Usd,
}

impl WorstCase {
    /// Gives the most that the limits allow. Calls can start a loop at any time, so its schedule lowers nothing.
    pub fn of(limits: &Limits) -> Self {
        let [run, day, total] =
            [limits.caps.run, limits.caps.day, limits.caps.total].map(|cap| cap.usd.unwrap_or(Usd(u64::MAX)));
        let ever = total.min(run.times(limits.total_runs.unwrap_or(u64::MAX)));
        let day_usd = day.min(run.times(limits.day_runs)).min(ever);
        Self { day_usd, month_usd: day_usd.times(31).min(ever) }
    }

    /// Leaves out the days after a loop's `limits.total.time` has passed.
    fn until(self, deadline: Option<Timestamp>, zone: &TimeZone, now: Timestamp) -> Self {
        let Some(deadline) = deadline else { return self };
        let days = (zone.to_datetime(deadline).date() - zone.to_datetime(now).date()).get_days() + 1;
        let month_usd = self.month_usd.min(self.day_usd.times(u64::try_from(days).unwrap_or(0)));
        Self { day_usd: self.day_usd.min(month_usd), month_usd }
    }

    /// Gives the part of this that the schedules can cost in the 31 days after `from`, if nothing else fires the loop.
    fn by_schedules(self, definition: &Definition, from: Timestamp, deadline: Option<Timestamp>) -> Option<Self> {
        let per_run = definition.limits.caps.run.usd?;
        let zone = definition.zone();
        let end = from.checked_add(SignedDuration::from_hours(31 * 24)).ok()?.min(deadline.unwrap_or(Timestamp::MAX));
        let runs_a_day = definition.limits.day_runs.min(self.day_usd.0.div_ceil(per_run.0.max(1)));
        let mut days = BTreeMap::<_, u64>::new();
        for schedule in definition.triggers.iter().filter_map(Trigger::schedule) {
            let mut next = if matches!(schedule, Schedule::Every(_)) { Some(from) } else { schedule.next(from, from) };
            while let Some(slot) = next.filter(|slot| *slot < end) {
                let local = slot.to_zoned_datetime(zone.clone());
                let runs = days.entry(local.date()).or_default();
                // A schedule this dense is taken to fill its day, so that counting its slots stays quick.
                *runs = if *runs >= MOST_SLOTS_COUNTED { runs_a_day } else { runs_a_day.min(*runs + 1) };
                next =
                    schedule.next(from, if *runs < runs_a_day { slot } else { local.end_of_day().ok()?.timestamp() });
            }
        }
        let costs = days.values().map(|slots| per_run.times(*slots).min(self.day_usd));
        let month_usd = Usd(costs.clone().fold(0, |sum, cost| cost.0.saturating_add(sum))).min(self.month_usd);
        Some(Self { day_usd: costs.max()?, month_usd })
    }
}
