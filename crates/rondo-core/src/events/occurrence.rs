//! Tells when two reports of an event are about the same thing, so that it fires a loop only once.

use jiff::Timestamp;
use serde_json::Value;

use super::payload::{issue_or_pull, text_of};
use crate::text;

/// The identity of something that happened, which is equal whether a webhook, a poll or Rondo's own write reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct Occurrence {
    pub key: String,
    /// The time, for what can happen again under the same key, such as a label that is added, removed and added.
    pub at: Option<Timestamp>,
}

impl Occurrence {
    /// Identifies an event. It gives `None` for an event that only a webhook can report.
    pub fn of(name: &str, payload: &Value) -> Option<Self> {
        let (_, kind) = name.split_once(':').filter(|(provider, _)| !["custom", "source"].contains(provider))?;
        let about = issue_or_pull(payload);
        let number = about["number"].as_u64().unwrap_or(0);
        let changed_at = text_of(&about["updated_at"]).parse().ok();
        let (key, at) = match kind.split_once('.').unwrap_or((kind, "")) {
            ("push", _) => return Some(Self::push(text_of(&payload["ref"]), text_of(&payload["after"]))),
            ("pull_request", "synchronize") => {
                return Some(Self::new_head(text_of(&payload["pull_request"]["head"]["sha"])));
            }
            ("issues" | "pull_request", "labeled") => {
                return Some(Self::label(number, text_of(&payload["label"]["name"]), changed_at?));
            }
            ("issues" | "pull_request", "opened") => (number.to_string(), None),
            ("issues" | "pull_request", "unlabeled" | "closed" | "reopened") => {
                (format!("{number} {}", text_of(&payload["label"]["name"])), changed_at)
            }
            ("issue_comment" | "pull_request_review_comment", "created") => {
                (payload["comment"]["id"].to_string(), None)
            }
            ("pull_request_review", "submitted") => (payload["review"]["id"].to_string(), None),
            ("check_run", "completed") => {
                (payload["check_run"]["id"].to_string(), text_of(&payload["check_run"]["completed_at"]).parse().ok())
            }
            ("status", _) => {
                let parts = ["sha", "context", "state"].map(|key| text_of(&payload[key]));
                (parts.join(" "), text_of(&payload["created_at"]).parse().ok())
            }
            ("Comment", "create") => return Some(Self::linear_comment(text_of(&payload["data"]["id"]))),
            _ => return None,
        };
        Some(Self::new(&format!("{kind} {key}"), at))
    }

    pub fn push(reference: &str, commit: &str) -> Self {
        Self::new(&format!("push {commit} {reference}"), None)
    }

    pub fn new_head(commit: &str) -> Self {
        Self::new(&format!("head {commit}"), None)
    }

    pub fn label(number: u64, name: &str, at: Timestamp) -> Self {
        Self::new(&format!("label {number} {}", name.to_lowercase()), Some(at))
    }

    pub fn linear_comment(id: &str) -> Self {
        Self::new(&format!("comment {id}"), None)
    }

    fn new(key: &str, at: Option<Timestamp>) -> Self {
        Self { key: text::one_line(key, 500), at }
    }
}
