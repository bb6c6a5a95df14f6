//! The receipt of a stop, which shows what the stop found and whether anything is left. The serialised names are
//! public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::Unfinished;
use crate::definition::Definition;

/// What the server observed when it stopped a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    pub requested_by: String,
    /// Whether the kernel has confirmed that every sandbox of the loop is empty.
    pub confirmed: bool,
    /// The number of enabled triggers that the stop shut off.
    pub triggers_fenced: u64,
    pub queued_runs_cancelled: u64,
    /// The number of runs that were waiting for approval. Their patches are kept.
    #[serde(default)]
    pub waiting_runs_ended: u64,
    /// The number of candidates that were at work in the running runs, or were waiting for their turn.
    #[serde(default)]
    pub candidates_ended: u64,
    /// The number of agents whose access to models and tools the stop revoked: one for each running run, or for each of
    /// its candidates that was at work.
    pub tokens_revoked: u64,
    /// A lower bound on the processes that are left: one for each sandbox that the kernel has not confirmed empty.
    pub processes_left: u64,
    /// The workers that were lost with a run of the loop, and have yet to report that its processes are gone.
    #[serde(default)]
    pub unreachable_workers: Vec<String>,
    #[schemars(with = "Option<String>")]
    pub last_model_call: Option<Timestamp>,
    /// The time of the last push or write on a forge, or of the last call to a remote connector.
    #[schemars(with = "Option<String>")]
    pub last_outside_write: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub stopped_at: Option<Timestamp>,
    /// The time at which the server looks again for any activity of the loop.
    #[schemars(with = "Option<String>")]
    pub recheck_due: Option<Timestamp>,
    pub recheck: Option<Recheck>,
}

/// The result of the server's second look at a stopped loop. It looks when the most frequent schedule would have fired
/// again, or after a minute if there is no schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recheck {
    #[schemars(with = "String")]
    pub checked_at: Timestamp,
    pub runs_since: u64,
    pub model_calls_since: u64,
}

impl Receipt {
    pub(super) fn new(definition: &Definition, by: &str, runs: Unfinished, survivors: u64, now: Timestamp) -> Self {
        Self {
            requested_at: now,
            requested_by: by.to_owned(),
            confirmed: false,
            triggers_fenced: definition.triggers.iter().filter(|trigger| trigger.enabled).count() as u64,
            queued_runs_cancelled: runs.queued,
            waiting_runs_ended: runs.waiting,
            candidates_ended: runs.candidates,
            tokens_revoked: runs.running + runs.extra_slots,
            processes_left: runs.running + runs.extra_slots + survivors,
            unreachable_workers: Vec::new(),
            last_model_call: None,
            last_outside_write: None,
            stopped_at: None,
            recheck_due: None,
            recheck: None,
        }
    }
}
