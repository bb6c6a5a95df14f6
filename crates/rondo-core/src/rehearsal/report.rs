//! What a rehearsal found. The serialised names are public.

use std::collections::VecDeque;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Occasion, Setting, stage::Stage};
use crate::{
    admission::{Admission, FireReason, Verdict},
    ids::EventId,
    money::Usd,
};

const FIRES_LISTED: usize = 200;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rehearsal")]
pub struct Report {
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub to: Timestamp,
    /// How many real runs it has learnt from.
    pub past_runs: u64,
    /// The length that a run is given if it never really took place.
    pub typical_run_seconds: f64,
    pub proposed: Tally,
    /// Both are empty for a loop that does not exist yet.
    pub current: Option<Tally>,
    pub changes: Vec<Change>,
    /// The latest of the proposed definition, newest first.
    pub fires: Vec<Decided>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RehearsalTally")]
pub struct Tally {
    pub started: u64,
    pub queued: u64,
    pub joined: u64,
    pub skipped: u64,
    pub refused: u64,
    /// Those started or queued, less those that were replaced or dropped before they began.
    pub runs: u64,
    /// If each run spent all that it may on the day of its fire. Unknown for a model with no price.
    pub worst_case_usd: Option<Usd>,
    /// If runs spent what they really did. Unknown too until there has been one.
    pub likely_usd: Option<Usd>,
    pub reasons: Vec<Reasoned>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RehearsalReason")]
pub struct Reasoned {
    /// The latest of them.
    #[serde(flatten)]
    pub admission: Admission,
    pub count: u64,
}

/// Fires that the two definitions decide differently in one way. Null stands for no fire at all.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RehearsalChange")]
pub struct Change {
    pub current: Option<Admission>,
    pub proposed: Option<Admission>,
    pub count: u64,
    /// Of the latest, which also gives the details.
    pub cause: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RehearsedFire")]
pub struct Decided {
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// An event's name, `slot`, `call` or `follow-up`.
    pub cause: String,
    pub event_id: Option<EventId>,
    #[serde(flatten)]
    pub admission: Admission,
}

#[derive(Default)]
pub(super) struct Scorer {
    proposed: Tally,
    current: Tally,
    changes: Vec<Change>,
    fires: VecDeque<Decided>,
}

impl Scorer {
    /// `current` is there if the loop is.
    pub(super) fn add(
        &mut self,
        at: Timestamp,
        (occasion, cause): (Occasion, &str),
        proposed: Option<Admission>,
        current: Option<Option<Admission>>,
    ) {
        if let Some(current) = current {
            let both = |current: &Option<Admission>, proposed: &Option<Admission>| {
                [current, proposed].map(|it| it.as_ref().map(kind))
            };
            let kinds = both(&current, &proposed);
            if kinds[0] != kinds[1] {
                let same = self.changes.iter().position(|known| both(&known.current, &known.proposed) == kinds);
                let count = same.map_or(0, |index| self.changes.swap_remove(index).count) + 1;
                self.changes.push(Change {
                    current: current.clone(),
                    proposed: proposed.clone(),
                    count,
                    cause: cause.into(),
                    at,
                });
            }
            current.into_iter().for_each(|admission| self.current.add(admission));
        }
        if let Some(admission) = proposed {
            let event_id = if let Occasion::Event(id) = occasion { Some(id) } else { None };
            self.proposed.add(admission.clone());
            self.fires.push_front(Decided { at, cause: cause.into(), event_id, admission });
            self.fires.truncate(FIRES_LISTED);
        }
    }

    pub(super) fn report(mut self, setting: &Setting, proposed: &Stage, current: Option<&Stage>) -> Report {
        self.changes.sort_by_key(|change| (u64::MAX - change.count, change.at));
        Report {
            from: setting.from,
            to: setting.to,
            past_runs: setting.past.count(),
            typical_run_seconds: setting.past.typical.length.as_secs_f64(),
            proposed: self.proposed.costed(proposed, setting),
            current: current.map(|stage| self.current.costed(stage, setting)),
            changes: self.changes,
            fires: self.fires.into(),
        }
    }
}

impl Tally {
    pub fn by_verdict(&self) -> [(Verdict, u64); 5] {
        use Verdict::*;
        [
            (Started, self.started),
            (Queued, self.queued),
            (Joined, self.joined),
            (Skipped, self.skipped),
            (Refused, self.refused),
        ]
    }

    fn add(&mut self, admission: Admission) {
        *match admission.verdict {
            Verdict::Started => &mut self.started,
            Verdict::Queued => &mut self.queued,
            Verdict::Joined => &mut self.joined,
            Verdict::Skipped | Verdict::Missed => &mut self.skipped,
            Verdict::Refused => &mut self.refused,
        } += 1;
        match self.reasons.iter_mut().find(|known| kind(&known.admission) == kind(&admission)) {
            Some(known) => (known.admission, known.count) = (admission, known.count + 1),
            None => self.reasons.push(Reasoned { admission, count: 1 }),
        }
    }

    fn costed(mut self, stage: &Stage, setting: &Setting) -> Self {
        let [run, day, total] = stage.of.definition.limits.caps.map(|cap| cap.usd.unwrap_or(Usd(u64::MAX)));
        let days = stage.reported.values();
        let day = day.min(setting.project.day.usd.unwrap_or(day));
        let worst = days.clone().fold(Usd(0), |sum, used| sum + run.times(used.runs).min(day)).min(total);
        let likely = days.clone().fold(Usd(0), |sum, used| sum + used.spent.usd).min(worst);
        self.reasons.sort_by_key(|reason| u64::MAX - reason.count);
        Self {
            runs: days.map(|used| used.runs).sum(),
            worst_case_usd: stage.is_priced.then_some(worst),
            likely_usd: (stage.is_priced && setting.past.count() > 0).then_some(likely),
            ..self
        }
    }
}

fn kind(admission: &Admission) -> (Verdict, FireReason) {
    (admission.verdict, admission.reason)
}
