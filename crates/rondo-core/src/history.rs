//! What a loop remembers of where it came from, and of what its triggers and its last run did. The serialised names
//! are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    admission::{Fire, FireReason, Verdict},
    ids::RunId,
    loops::Loop,
    run::Outcome,
};

/// The file of the project's repository that holds a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Declared {
    pub repo: String,
    pub file: String,
    /// For a file that holds several loops, the part that has this one.
    pub section: Option<String>,
    pub commit: String,
}

/// The open pull request that puts a loop into the project's repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Move {
    pub number: u64,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    pub outcome: Outcome,
    pub finished_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TriggerRecord {
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// Of its latest fire that was not refused or filtered.
    pub fired_at: Option<Timestamp>,
    pub last_run: Option<(RunId, Timestamp)>,
    /// Its latest fire, if that was refused for something that the owner can mend.
    pub refusal: Option<Refusal>,
    fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: FireReason,
    pub detail: String,
    pub at: Timestamp,
}

impl Loop {
    /// To be called when the loop has been made or edited.
    pub fn note_edit(&mut self, now: Timestamp) {
        let mut earlier = std::mem::take(&mut self.state.triggers);
        for trigger in &self.definition.triggers {
            let fingerprint = hex::encode(&Sha256::digest(trigger.written.to_string())[..8]);
            let mut record =
                earlier.remove(&trigger.key).unwrap_or(TriggerRecord { created_at: now, ..Default::default() });
            if record.fingerprint != fingerprint {
                record.fingerprint = fingerprint;
                record.updated_at = now;
            }
            self.state.triggers.insert(trigger.key.clone(), record);
        }
        self.state.updated_at = Some(now);
    }

    pub(crate) fn note_trigger(&mut self, Fire { trigger, admission, run_id, created_at, .. }: &Fire) {
        use FireReason::{Archived, Ended, Filtered, OwnWrite, Paused, Untrusted};
        let Some(record) = trigger.as_ref().and_then(|key| self.state.triggers.get_mut(key)) else { return };
        let is_refused = admission.verdict == Verdict::Refused;
        record.refusal = (is_refused && ![Paused, Ended, Archived, Untrusted].contains(&admission.reason)).then(|| {
            Refusal { reason: admission.reason, detail: admission.detail.clone().unwrap_or_default(), at: *created_at }
        });
        if !is_refused && ![Filtered, OwnWrite].contains(&admission.reason) {
            record.fired_at = Some(*created_at);
        }
        record.last_run = run_id.map(|run| (run, *created_at)).or(record.last_run);
    }
}
