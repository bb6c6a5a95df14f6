//! The unfinished runs of a rehearsed loop: which wait, which go on, and which may start next.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{Timestamp, civil::Date};

use super::PastRun;
use crate::{admission::Waiting, definition::Mode, ids::RunId, loops::Unfinished, run::Reason};

/// A fire's concurrency keys, each with its limit.
pub(super) type Lane = Vec<(String, u64)>;

pub(super) struct Run {
    pub(super) lane: Lane,
    pub(super) mode: Mode,
    pub(super) thread: String,
    pub(super) most_open: Option<u64>,
    pub(super) admitted_at: Timestamp,
    pub(super) ready_at: Timestamp,
    pub(super) day: Date,
    pub(super) fires: u64,
    pub(super) is_follow_up: bool,
    pub(super) course: PastRun,
}

#[derive(Default)]
pub(super) struct Runs {
    queued: HashMap<RunId, Run>,
    lanes: HashMap<Lane, BTreeSet<RunId>>,
    /// The oldest of each lane.
    heads: BTreeSet<RunId>,
    /// By when they end.
    running: BTreeMap<(Timestamp, RunId), Run>,
    /// The threads with an open pull request, each until it ends.
    offers: HashMap<String, Timestamp>,
}

impl Runs {
    pub(super) fn count(&self) -> Unfinished {
        Unfinished { running: self.running.len() as u64, queued: self.queued.len() as u64, parked: 0 }
    }

    pub(super) fn has(&self, run: RunId) -> bool {
        self.queued.contains_key(&run) || self.running.keys().any(|(_, id)| *id == run)
    }

    pub(super) fn is_busy(&self, lane: &Lane) -> bool {
        let holders =
            |key: &str| self.running.values().filter(|run| run.lane.iter().any(|(held, _)| held == key)).count();
        (lane.is_empty() && !self.running.is_empty()) || lane.iter().any(|(key, most)| holders(key) as u64 >= *most)
    }

    pub(super) fn is_held_back(&self, thread: &str, most_open: Option<u64>, now: Timestamp) -> bool {
        most_open.is_some_and(|most| {
            let open = self.offers.iter().filter(|(_, until)| **until > now).map(|(thread, _)| thread);
            let coming = self.running.values().filter(|run| run.most_open.is_some()).map(|run| &run.thread);
            let threads: BTreeSet<&str> = open.chain(coming).map(String::as_str).collect();
            threads.len() as u64 >= most && !threads.contains(thread)
        })
    }

    pub(super) fn waiting(&self, lane: &Lane) -> Option<Waiting> {
        let run = *self.lanes.get(lane)?.last()?;
        self.queued.get(&run).map(|Run { ready_at, fires, .. }| Waiting { run, ready_at: *ready_at, fires: *fires })
    }

    pub(super) fn join(&mut self, run: RunId) {
        self.queued.entry(run).and_modify(|run| run.fires += 1);
    }

    pub(super) fn enqueue(&mut self, id: RunId, run: Run) {
        let lane = self.lanes.entry(run.lane.clone()).or_default();
        self.heads.extend(lane.is_empty().then_some(id));
        lane.insert(id);
        self.queued.insert(id, run);
    }

    pub(super) fn start(&mut self, id: RunId, run: Run, now: Timestamp) {
        self.running.insert((now.checked_add(run.course.length).unwrap_or(Timestamp::MAX), id), run);
    }

    pub(super) fn start_queued(&mut self, capacity: u64, now: Timestamp) {
        let may_start = |all: &Self, run: &Run| {
            run.ready_at <= now
                && (run.mode == Mode::Allow || !all.is_busy(&run.lane))
                && !all.is_held_back(&run.thread, run.most_open, now)
        };
        while self.count().running < capacity
            && let Some(id) = self.heads.iter().copied().find(|id| may_start(self, &self.queued[id]))
            && let Some(run) = self.dequeue(id)
        {
            self.start(id, run, now);
        }
    }

    /// Lets those that wait for further fires start.
    pub(super) fn hasten(&mut self, now: Timestamp) {
        self.queued.values_mut().for_each(|run| run.ready_at = run.ready_at.min(now));
    }

    /// Takes those of one lane out of the queue, or all.
    pub(super) fn withdraw(&mut self, only: Option<&Lane>) -> Vec<Run> {
        let ids: Vec<RunId> = match only {
            Some(lane) => self.lanes.get(lane).into_iter().flatten().copied().collect(),
            None => self.queued.keys().copied().collect(),
        };
        ids.into_iter().filter_map(|id| self.dequeue(id)).collect()
    }

    /// Ends those of one lane now, or all. One that really was stopped has the length that this gave it.
    pub(super) fn halt(&mut self, only: Option<&Lane>, reason: Reason, now: Timestamp) {
        let goes_on = |run: &Run| run.course.reason == Reason::Cancelled || only.is_some_and(|lane| *lane != run.lane);
        let halted: Vec<_> = self.running.extract_if(.., |_, run| !goes_on(run)).collect();
        for ((_, id), mut run) in halted {
            run.course.reason = reason;
            run.course.offered_until = None;
            self.running.insert((now, id), run);
        }
    }

    pub(super) fn next_end(&self) -> Option<Timestamp> {
        self.running.keys().next().map(|(end, _)| *end)
    }

    pub(super) fn take_ended(&mut self, now: Timestamp) -> Option<Run> {
        let run = self.running.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.offers.retain(|_, until| *until > now);
        self.offers.extend(run.course.offered_until.map(|until| (run.thread.clone(), until)));
        Some(run)
    }

    fn dequeue(&mut self, id: RunId) -> Option<Run> {
        let run = self.queued.remove(&id)?;
        let lane = self.lanes.get_mut(&run.lane)?;
        lane.remove(&id);
        self.heads.remove(&id);
        self.heads.extend(lane.first());
        if lane.is_empty() {
            self.lanes.remove(&run.lane);
        }
        Some(run)
    }
}
