//! How far each of a loop's schedules has got. A slot is a time at which a schedule is due. It is claimed by moving the
//! schedule's cursor past it, so no slot is claimed twice.

use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    definition::{Definition, Trigger, TriggerKind},
    problem::Problem,
};

/// The lateness that is allowed even with no catch-up, because no scheduler is on time to the instant.
const LEAST_CATCH_UP: Duration = Duration::from_secs(2);
/// The cadence of a loop that has no repeating schedule.
const DEFAULT_CADENCE: SignedDuration = SignedDuration::from_mins(1);

/// The position of each of a loop's schedules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursors(Vec<Cursor>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// The schedule's identity, by which the cursor outlives an edit to the rest of the definition.
    schedule: String,
    armed_at: Timestamp,
    next: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot {
    /// A slot that is to fire, with its time and the index of its trigger.
    Due(Timestamp, usize),
    /// Slots that came too long ago to fire, with the time of the first and their number.
    Missed(Timestamp, u64),
}

impl Cursors {
    /// Keeps the place of each schedule that is unchanged, and starts the others now.
    pub fn arm(&mut self, definition: &Definition, now: Timestamp) -> Result<(), Problem> {
        let mut armed: Vec<Cursor> = Vec::new();
        for (index, trigger) in definition.triggers.iter().enumerate() {
            let Some((schedule, identity)) = trigger.schedule().zip(trigger.schedule_identity()) else { continue };
            if armed.iter().any(|cursor| cursor.schedule == identity) {
                continue;
            }
            let kept = self.0.iter().find(|cursor| cursor.schedule == identity).cloned();
            let next = schedule.next(now, now - SignedDuration::from_millis(1));
            if kept.is_none() && next.is_none() {
                return Err(
                    Problem::new("it can never fire", "give a time to come").at_key(format!("triggers[{index}]"))
                );
            }
            armed.push(kept.unwrap_or(Cursor { schedule: identity, armed_at: now, next }));
        }
        self.0 = armed;
        Ok(())
    }

    /// Gives the cursors as they would have stood at `from`. A schedule that is armed in `self` keeps its phase.
    pub(crate) fn rewound(&self, definition: &Definition, from: Timestamp) -> Self {
        let mut rewound: Vec<Cursor> = Vec::new();
        for (schedule, identity) in
            definition.triggers.iter().filter_map(|trigger| trigger.schedule().zip(trigger.schedule_identity()))
        {
            let really_armed_at =
                self.0.iter().find(|cursor| cursor.schedule == identity).map_or(from, |cursor| cursor.armed_at);
            let armed_at = schedule.armed_by(really_armed_at, from);
            if rewound.iter().all(|cursor| cursor.schedule != identity) {
                let next = schedule.next(armed_at, from - SignedDuration::from_nanos(1));
                rewound.push(Cursor { schedule: identity, armed_at, next });
            }
        }
        Self(rewound)
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|cursor| cursor.next).min()
    }

    /// Gives the first `count` slots that have yet to be claimed.
    pub(crate) fn upcoming(&self, definition: &Definition, count: usize) -> Vec<Timestamp> {
        let slots_of = |cursor: &Cursor| {
            let schedule = cursor.trigger(definition).and_then(|(_, trigger)| trigger.schedule());
            std::iter::successors(cursor.next, |last| schedule?.next(cursor.armed_at, *last))
                .take(count)
                .collect::<Vec<_>>()
        };
        self.0.iter().flat_map(slots_of).collect::<BTreeSet<_>>().into_iter().take(count).collect()
    }

    /// Whether the trigger has a slot to come.
    pub fn is_armed(&self, trigger: &Trigger) -> bool {
        self.0
            .iter()
            .any(|cursor| cursor.next.is_some() && Some(&cursor.schedule) == trigger.schedule_identity().as_ref())
    }

    /// Moves past every slot up to `now`. Only the latest slot of each schedule can be due, so no backlog runs at once.
    pub fn claim(&mut self, definition: &Definition, now: Timestamp) -> Vec<Slot> {
        let mut slots = Vec::new();
        for cursor in &mut self.0 {
            let Some(first) = cursor.next.filter(|first| *first <= now) else { continue };
            let Some((index, Trigger { kind: TriggerKind::Scheduled { schedule, catch_up }, .. })) =
                cursor.trigger(definition)
            else {
                continue;
            };
            let mut latest = first;
            let mut count = 0;
            while let Some(slot) = cursor.next.filter(|slot| *slot <= now) {
                latest = slot;
                count += 1;
                cursor.next = schedule.next(cursor.armed_at, slot);
            }
            let is_in_time = now.duration_since(latest).unsigned_abs() <= LEAST_CATCH_UP.max(*catch_up);
            let missed = count - u64::from(is_in_time);
            slots.extend((missed > 0).then_some(Slot::Missed(first, missed)));
            slots.extend(is_in_time.then_some(Slot::Due(latest, index)));
        }
        slots
    }

    /// Moves past every slot up to `now` without reporting any as due or missed.
    pub(crate) fn skip(&mut self, definition: &Definition, now: Timestamp) {
        for cursor in self.0.iter_mut().filter(|cursor| cursor.next.is_some_and(|next| next <= now)) {
            cursor.next =
                cursor.trigger(definition).and_then(|(_, trigger)| trigger.schedule()?.next(cursor.armed_at, now));
        }
    }

    /// Gives the time between two slots of the most frequent schedule.
    pub fn cadence(&self, definition: &Definition) -> SignedDuration {
        let gap = |cursor: &Cursor| {
            let after = cursor.trigger(definition)?.1.schedule()?.next(cursor.armed_at, cursor.next?)?;
            Some(after.duration_since(cursor.next?))
        };
        self.0.iter().filter_map(gap).min().unwrap_or(DEFAULT_CADENCE)
    }
}

impl Cursor {
    fn trigger<'a>(&self, definition: &'a Definition) -> Option<(usize, &'a Trigger)> {
        definition
            .triggers
            .iter()
            .enumerate()
            .find(|(_, trigger)| trigger.schedule_identity().as_ref() == Some(&self.schedule))
    }
}
