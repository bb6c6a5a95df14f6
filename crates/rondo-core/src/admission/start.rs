//! Whether a run may start now. Admission, the queue and a rehearsal all ask [`may_start`].

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::pending_run::PendingRun;
use crate::{
    definition::Mode,
    loops::{LoopStatus, Unfinished},
    run::approval::MOST_WAITING,
};

/// Why a run is in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// The run's loop is paused or has ended.
    LoopHalted,
    /// The run waits for further fires to join it.
    Debounce,
    /// A provider or a forge has turned away this run, or another run of its loop.
    Backoff,
    /// The loop has as many pull requests as `deliver.max_open` allows.
    TooManyOpen,
    /// Too many of the loop's runs wait for approval.
    TooManyWaiting,
    /// An earlier run holds one of this run's concurrency keys.
    KeyBusy,
    /// Neither the server nor a suitable worker has a free slot for the run.
    NoCapacity,
}

/// What other runs take up, as far as that concerns one pending run.
#[derive(Clone, Copy, Debug)]
pub struct QueueFacts<'a> {
    pub loop_status: LoopStatus,
    pub loop_runs: Unfinished,
    /// How many runs hold each key. A run that is backing off is half done, so it keeps its keys.
    pub key_holders: &'a HashMap<String, u64>,
    /// The loop's groups that have a pull request, or a run that may open one.
    pub open_pr_groups: &'a HashSet<String>,
    /// Whether an older run of the loop with the same keys is still queued.
    pub is_behind_another: bool,
    pub has_free_slot: bool,
}

/// Allows a run to start, or gives the first reason for which it must wait.
pub fn may_start(run: &PendingRun, facts: &QueueFacts<'_>, now: Timestamp) -> Result<(), WaitReason> {
    // A run that has begun already holds its keys and its place among the pull requests.
    let is_new = !run.is_backing_off;
    let reasons = [
        (WaitReason::LoopHalted, !matches!(facts.loop_status, LoopStatus::Active | LoopStatus::Draining)),
        (if is_new { WaitReason::Debounce } else { WaitReason::Backoff }, run.ready_at > now),
        (WaitReason::TooManyOpen, is_new && facts.has_too_many_open(run)),
        (WaitReason::TooManyWaiting, is_new && facts.has_too_many_waiting()),
        (WaitReason::KeyBusy, is_new && run.mode != Mode::Allow && (facts.is_behind_another || facts.is_busy(run))),
        (WaitReason::Backoff, is_new && facts.loop_runs.backing_off > 0),
        (WaitReason::NoCapacity, !facts.has_free_slot || facts.is_behind_another),
    ];
    reasons.into_iter().find(|(_, applies)| *applies).map_or(Ok(()), |(reason, _)| Err(reason))
}

impl QueueFacts<'_> {
    /// Whether one of the run's keys has as many holders as it allows.
    pub(super) fn is_busy(&self, run: &PendingRun) -> bool {
        match &run.keys.0[..] {
            [] => self.loop_runs.running + self.loop_runs.backing_off > 0,
            keys => keys.iter().any(|(key, limit)| self.key_holders.get(key).is_some_and(|holders| holders >= limit)),
        }
    }

    pub(super) fn has_too_many_waiting(&self) -> bool {
        self.loop_runs.waiting >= MOST_WAITING
    }

    /// Whether the run would make one pull request too many.
    pub(super) fn has_too_many_open(&self, run: &PendingRun) -> bool {
        let open = self.open_pr_groups;
        run.max_open.is_some_and(|limit| open.len() as u64 >= limit && !open.contains(&run.pr_group))
    }
}
