//! What a run's work amounts to: its changes, its metric and its review. The serialised names are public.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::string_enum;

/// The size of a run's patch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub files_changed: u64,
    pub insertions: u64,
    pub deletions: u64,
    pub touches_tests: bool,
    /// The first of the changed files. `files_changed` counts them all.
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    pub insertions: u64,
    pub deletions: u64,
    pub binary: bool,
}

/// The value of the loop's metric before the run, and on the latest result that was measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub before: f64,
    pub after: Option<f64>,
}

string_enum! {
    /// Whether a reviewer accepts the work, or asks for changes.
    #[schemars(rename = "Judgement")]
    pub enum ReviewVerdict { Accept, Revise }
}

/// What the loop's reviewer made of a run's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub reviewer: String,
    /// The reviewer's decision. It is null if the reviewer only commented, or failed.
    pub verdict: Option<ReviewVerdict>,
    pub summary: String,
}
