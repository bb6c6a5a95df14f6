//! When a definition fires and the most that it can cost, judged by its keys alone. The serialised names are public.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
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
        Self {
            next: loop_.state.cursors.upcoming(&loop_.definition, SLOTS_LISTED),
            ..Self::of(&loop_.definition, is_priced, now)
        }
    }

    pub fn of(definition: &Definition, is_priced: bool, from: Timestamp) -> Self {
        Self {
            triggers: definition.triggers.iter().map(Trigger::in_words).collect(),
            next: definition.next_slots(Timestamp::from_second(from.as_second()).unwrap_or(from), SLOTS_LISTED),
            worst_case: is_priced.then(|| WorstCase::of(&definition.limits)),
            by_schedule: WorstCase::of_schedules(definition, from).filter(|_| is_priced),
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

    /// Gives what the schedules alone can cost in the 31 days after `from`, if nothing else fires the loop.
    pub fn of_schedules(definition: &Definition, from: Timestamp) -> Option<Self> {
        let most = Self::of(&definition.limits);
        let per_run = definition.limits.caps.run.usd?;
        let zone = definition.zone();
        let end = from.checked_add(SignedDuration::from_hours(31 * 24)).ok()?;
        let mut days = BTreeMap::<_, u64>::new();
        for schedule in definition.triggers.iter().filter_map(Trigger::schedule) {
            let at_once = matches!(schedule, Schedule::Every(_)).then_some(from);
            for slot in at_once.into_iter().chain(schedule.slots(from)).take_while(|slot| *slot <= end) {
                let slots = days.entry(slot.to_zoned_datetime(zone.clone()).date()).or_default();
                *slots += 1;
                // A schedule that uses up the day's limits adds nothing to them.
                if *slots >= definition.limits.day_runs.min(1440) {
                    return Some(most);
                }
            }
        }
        let costs = days.values().map(|slots| per_run.times(*slots).min(most.day_usd));
        let month_usd = Usd(costs.clone().fold(0, |sum, cost| cost.0.saturating_add(sum))).min(most.month_usd);
        Some(Self { day_usd: costs.max()?, month_usd })
    }
}
