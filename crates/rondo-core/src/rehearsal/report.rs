//! What a rehearsal found. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    fire::{Admission, Verdict},
    ids::EventId,
    money::Usd,
};

/// What would have happened if the proposed definition had been in force during a past period.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rehearsal")]
pub struct RehearsalReport {
    #[schemars(with = "String")]
    pub from: Timestamp,
    #[schemars(with = "String")]
    pub to: Timestamp,
    /// The number of real runs from which lengths and costs were taken.
    pub past_runs: u64,
    /// The length that is assumed for a run that never really took place.
    pub typical_run_seconds: f64,
    /// The totals for the proposed definition.
    pub proposed: Tally,
    /// The totals for the loop's current definition. It is null for a loop that does not exist yet.
    pub current: Option<Tally>,
    /// The ways in which the two definitions decide fires differently, most frequent first. It is empty for a loop that
    /// does not exist yet.
    pub changes: Vec<Change>,
    /// The latest 200 fires of the proposed definition, newest first.
    pub fires: Vec<RehearsedFire>,
}

/// The fires of one definition counted by verdict, and what their runs would have cost.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RehearsalTally")]
pub struct Tally {
    pub started: u64,
    pub queued: u64,
    pub joined: u64,
    pub skipped: u64,
    pub refused: u64,
    /// The number of runs that were started or queued, less those that were replaced or dropped before they began.
    pub runs: u64,
    /// The cost if each run had spent all that it may on the day of its fire. It is null for a model with no price.
    pub worst_case_usd: Option<Usd>,
    /// The cost if runs had spent what real ones did. It is null for a model with no price, and for a loop with no real
    /// run in the period.
    pub likely_usd: Option<Usd>,
    /// The fires counted by verdict and reason, most frequent first.
    pub reasons: Vec<ReasonCount>,
}

/// The number of fires that had one verdict for one reason. `detail` is that of the latest.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RehearsalReason")]
pub struct ReasonCount {
    #[serde(flatten)]
    pub admission: Admission,
    pub count: u64,
}

/// Fires that the two definitions decide differently in one way. The details are those of the latest such fire.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RehearsalChange")]
pub struct Change {
    /// The decision under the current definition. It is null if that would not have been fired at all.
    pub current: Option<Admission>,
    /// The decision under the proposed definition. It is null if that would not have been fired at all.
    pub proposed: Option<Admission>,
    pub count: u64,
    /// What caused the latest such fire: an event's name, `slot`, `call` or `follow-up`.
    pub cause: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// One fire of a rehearsal, and what was decided about it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RehearsedFire {
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// What caused the fire: an event's name, `slot` for a scheduled time, `call` or `follow-up`.
    pub cause: String,
    pub event_id: Option<EventId>,
    #[serde(flatten)]
    pub admission: Admission,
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
}
