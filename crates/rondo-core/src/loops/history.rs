//! What a loop remembers of where it came from, and of what its triggers and its last run did. The serialised names are
//! public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    definition::write_file,
    fire::FireReason,
    ids::{RevisionId, RunId},
    outcome::Outcome,
    problem::Problem,
};

/// The file of the project's repository that holds a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Declared {
    pub repo: String,
    pub file: String,
    /// The part of the file that holds this loop, if the file holds several.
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

/// What one of a loop's triggers has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TriggerRecord {
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// The time of the trigger's latest fire that was not refused or filtered.
    pub fired_at: Option<Timestamp>,
    /// The trigger's latest run, and the time of the fire that made or joined it.
    pub last_run: Option<(RunId, Timestamp)>,
    /// The trigger's latest fire, if that was refused for something that the owner can mend.
    pub refusal: Option<Refusal>,
    /// A digest of the trigger's keys, which shows whether an edit has changed them.
    pub(super) fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: FireReason,
    pub detail: String,
    pub at: Timestamp,
    /// Whether its cause may have gone, so that it calls for nobody's attention any more.
    #[serde(default)]
    pub is_outdated: bool,
    /// The time at which the limit that caused it begins anew.
    #[serde(default)]
    pub until: Option<Timestamp>,
}

/// One saved version of a loop's definition.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub id: RevisionId,
    pub revision: u64,
    pub definition: Map<String, Value>,
    /// The loop file as it was written, with its comments. It is null for a revision that was only given as keys.
    pub text: Option<String>,
    pub made_by: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

impl Revision {
    /// Gives the loop file, which is made from the keys if nobody has written one.
    pub fn file(&self) -> Result<String, Problem> {
        self.text.clone().map_or_else(|| write_file(&self.definition.clone().into()), Ok)
    }
}
