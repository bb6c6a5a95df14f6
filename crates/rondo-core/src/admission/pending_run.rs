//! A run that has not started yet, reduced to what decides when it may.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    definition::{Definition, Mode},
    delivery,
    events::Subject,
    fire::Source,
    ids::{Home, RunId},
    loops::Loop,
    text::template::Inputs,
};

/// A run that is about to be made, or that is in the queue.
#[derive(Clone, Debug)]
pub struct PendingRun {
    pub mode: Mode,
    /// The time at which its debounce or its backoff ends.
    pub ready_at: Timestamp,
    pub keys: ConcurrencyKeys,
    /// The run's pull request group. Runs of one group add to the same pull request. A group is an issue, all runs of a
    /// loop with `carry`, or else the first run alone.
    pub pr_group: String,
    /// The loop's `deliver.max_open`, if the run could open a pull request.
    pub max_open: Option<u64>,
    /// Whether the run has begun, and went back to the queue to wait for a provider or a forge.
    pub is_backing_off: bool,
}

/// The keys that a run holds while it goes on, each with the number of runs that may hold it at once. A run with no
/// keys waits for every other run of its loop.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConcurrencyKeys(pub Vec<(String, u64)>);

/// What a fire brings to its run.
pub struct Origin<'a> {
    pub source: Source,
    pub payload: &'a Value,
    pub inputs: &'a Inputs,
    pub subject: Option<&'a Subject>,
    /// The group of the run that is continued, or of the loop's own open pull request if the subject is one.
    pub own_pr_group: Option<String>,
}

impl PendingRun {
    /// Describes the run that a fire would make. `definition` is the one that the run is frozen with, which overlays
    /// may have made differ from the loop's.
    pub fn new(run: RunId, loop_: &Loop, definition: &Definition, origin: Origin<'_>, now: Timestamp) -> Self {
        let shared_group = match definition.carry {
            true => Some(delivery::CARRIED.to_owned()),
            false => origin.own_pr_group.clone().or_else(|| origin.subject.and_then(Subject::key)),
        };
        // A run that continues one with no issue still takes turns with all of its loop's runs.
        let key_group = shared_group.as_deref().filter(|_| origin.subject.and_then(Subject::key).is_some());
        let debounce = definition.concurrency.debounce;
        // A run with no debounce must be ready even if the clock jumps back.
        let ready_at = match debounce.is_zero() || matches!(origin.source, Source::CommandLine | Source::Message) {
            true => Timestamp::UNIX_EPOCH,
            false => now.checked_add(debounce).unwrap_or(Timestamp::MAX),
        };
        Self {
            mode: mode(definition, origin.source, loop_.home),
            ready_at,
            keys: ConcurrencyKeys::new(loop_, definition, &origin, key_group),
            pr_group: shared_group.unwrap_or_else(|| own_pr_group(run)),
            max_open: definition.deliver.open_pull_limit().filter(|_| loop_.home.is_served()),
            is_backing_off: false,
        }
    }
}

impl ConcurrencyKeys {
    /// Works out a run's keys. The keys that a loop names are shared across its project. If it names none, its runs
    /// about one issue or pull request take turns.
    fn new(loop_: &Loop, definition: &Definition, origin: &Origin<'_>, pr_group: Option<&str>) -> Self {
        let Home::Served(project) = loop_.home else { return Self::default() };
        let named = definition.concurrency.keys(origin.payload, origin.inputs);
        Self(match pr_group {
            Some(group) if named.is_empty() && !definition.carry => vec![(format!("{} {group}", loop_.id), 1)],
            _ => named.into_iter().map(|(key, limit)| (format!("{project} {key}"), limit)).collect(),
        })
    }

    /// Joins the keys into one text, which is equal for runs that have the same keys.
    pub fn joined(&self) -> String {
        self.0.iter().map(|(key, _)| format!("{key}\n")).collect()
    }
}

/// Names the group of a run that shares its pull request with no earlier run.
pub fn own_pr_group(run: RunId) -> String {
    format!("run {run}")
}

/// Chooses how a run treats other runs of its loop. A run in the foreground has a person waiting for it, so it overlaps
/// whatever else there is.
fn mode(definition: &Definition, source: Source, home: Home) -> Mode {
    match source {
        Source::CommandLine => Mode::Allow,
        Source::Message if !home.is_served() || definition.concurrency.mode == Some(Mode::Allow) => Mode::Allow,
        // A message is never skipped, and replaces no run.
        Source::FollowUp | Source::Message => Mode::Queue,
        Source::Schedule => definition.concurrency.mode.unwrap_or(Mode::Skip),
        Source::Api | Source::Event => definition.concurrency.mode.unwrap_or(Mode::Queue),
    }
}
