//! Contexts and findings, which are what loops remember between runs.

use rondo_core::memory::{
    contexts::{ContextEntry, ContextSummary},
    findings::{Finding, FindingState, Observation},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lists::{paged_list, whole_list};

/// The next version of a context's document.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Document")]
pub struct DocumentEdit {
    pub text: String,
    /// The version that was read and changed. If this is left out, the document must be new.
    #[serde(default)]
    pub based_on: u64,
}

/// A post to a context's feed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Post")]
pub struct FeedPost {
    pub text: String,
}

/// The filter of a list of findings.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct FindingQuery {
    pub state: Option<FindingState>,
    pub tag: Option<String>,
}

whole_list! {
    /// All of a project's contexts.
    ContextList { contexts: ContextSummary }
}

paged_list! {
    /// A page of a context's versions or feed, newest first.
    ContextEntryList { entries: ContextEntry }
}

paged_list! {
    /// A page of findings, newest first.
    FindingList { findings: Finding }
}

paged_list! {
    /// A page of a finding's observations, newest first.
    ObservationList { observations: Observation }
}
