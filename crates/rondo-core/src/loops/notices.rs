//! The notices that a loop has yet to send, and those that it has sent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ids::RunId, notices::Topic};

/// A notice that is stored together with the change that caused it.
#[derive(Clone, Debug)]
pub struct PendingNotice {
    pub topic: Topic,
    pub run: Option<RunId>,
    /// The words that follow the loop's name in the title.
    pub headline: &'static str,
    pub text: String,
    pub is_for_inbox_only: bool,
}

/// What a loop's owner has been told, so that it is not said again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NoticeHistory {
    /// The time of the last failure whose notice went further than the inbox.
    pub(super) last_failure: Option<Timestamp>,
    /// Whether the owner knows that fires are over budget. The end of a run clears this flag and the next two.
    pub(super) over_budget: bool,
    /// Whether the owner knows that a provider has rejected the key.
    pub(super) key_rejected: bool,
    /// Whether the owner knows that fires are refused for a fault in the loop or the server.
    pub(super) cannot_run: bool,
    /// Whether the owner knows that slots have been missed since the last run finished.
    pub(super) missed_slots: bool,
    /// Digests of the latest questions that the owner has been asked, oldest first.
    pub(super) questions: Vec<String>,
    /// The time of the loop's last good run or of its last resumption, from which `limits.overdue` counts.
    pub(super) quiet_since: Option<Timestamp>,
    /// Whether the owner knows that the loop is overdue.
    pub(super) overdue: bool,
}
