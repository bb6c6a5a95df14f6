//! This module gathers the events of one poll, and drops those that are too old or that no loop waits for.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rondo_core::events::{Moment, patterns_of};
use serde_json::Value;

use crate::{api::repository::Repository, reply::Reply};

/// An event that polling has found.
pub struct PolledEvent {
    /// The event's name without its provider, such as `issues.opened`.
    pub kind: String,
    /// An id that is the same each time that the event is found.
    pub id: String,
    /// The body that the forge's webhook would have had.
    pub payload: Value,
    /// When it happened, for what a person has done to a pull request that may have moved on since.
    pub moment: Option<Moment>,
}

/// The state of one poll. The other files of this folder add a method for each source of events.
pub(super) struct Collector<'a> {
    pub(super) repo: &'a Repository,
    /// The forge's description of the repository, which every payload holds.
    pub(super) description: Reply,
    /// The time before which nothing is reported.
    pub(super) floor: Timestamp,
    patterns: &'a BTreeSet<String>,
    /// The events so far, each with the time at which it happened.
    events: Vec<(Timestamp, PolledEvent)>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(
        repo: &'a Repository,
        description: Reply,
        floor: Timestamp,
        patterns: &'a BTreeSet<String>,
    ) -> Self {
        Self { repo, description, floor, patterns, events: Vec::new() }
    }

    /// Tells whether a loop waits for one of these kinds, such as `issues.opened`.
    pub(super) fn wants(&self, kinds: &[&str]) -> bool {
        let names = kinds.iter().map(|kind| format!("{}:{kind}", self.repo.forge.kind));
        names.flat_map(|name| patterns_of(&name)).any(|pattern| self.patterns.contains(&pattern))
    }

    /// Tells whether a loop waits for any kind in one of these families, such as `issues`.
    pub(super) fn wants_family(&self, families: &[&str]) -> bool {
        let mut wanted = self.patterns.iter().filter_map(|pattern| pattern.split([':', '.']).nth(1));
        wanted.any(|family| families.contains(&family))
    }

    /// Adds an event, with the fields that every webhook has. `key` tells it from other events of its kind.
    pub(super) fn add(&mut self, kind: &str, key: Value, at: Timestamp, sender: Value, mut payload: Value) {
        if at < self.floor || !self.wants(&[kind]) {
            return;
        }
        if let Some((_, action)) = kind.split_once('.') {
            payload["action"] = action.into();
        }
        payload["repository"] = self.description.raw.clone();
        payload["sender"] = sender;
        let moment = match kind {
            // The payloads of these name the right commit, or come from the fork's own side.
            "pull_request.opened" | "pull_request.synchronize" | "pull_request_review.submitted" => None,
            // A comment on a line is no entry of the timeline.
            _ => Some(Moment { at, entry: key.as_u64().filter(|_| kind.starts_with("pull_request.")) }),
        };
        self.events.push((at, PolledEvent { kind: kind.to_owned(), id: format!("{kind} {key}"), payload, moment }));
    }

    /// Gives the events, oldest first.
    pub(super) fn into_events(mut self) -> Vec<PolledEvent> {
        self.events.sort_by_key(|(at, _)| *at);
        self.events.into_iter().map(|(_, event)| event).collect()
    }
}
