//! The unfinished runs of a rehearsed loop. They are indexed in memory to give the facts that the store finds with
//! queries.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::past::PastRun;
use crate::{
    admission::{ConcurrencyKeys, NewestQueued, PendingRun, QueueFacts, may_start, own_pr_group},
    definition::Mode,
    events::Subject,
    ids::RunId,
    loops::{LoopStatus, Unfinished},
    outcome::Reason,
};

pub(super) struct Run {
    pub(super) pending: PendingRun,
    pub(super) admitted_at: Timestamp,
    /// The number of fires that made or joined the run.
    pub(super) fires: u64,
    pub(super) is_follow_up: bool,
    /// How the run goes once it starts.
    pub(super) expected: PastRun,
}

/// Queued runs of one class may start under the same conditions, so only the oldest of them needs a look.
#[derive(PartialEq, Eq, Hash)]
struct QueueClass {
    keys: ConcurrencyKeys,
    mode: Mode,
    /// The run's group, if other runs can share it and `deliver.max_open` applies.
    pr_group: Option<String>,
}

#[derive(Default)]
pub(super) struct Runs {
    queued: HashMap<RunId, Run>,
    queued_by_keys: HashMap<ConcurrencyKeys, BTreeSet<RunId>>,
    queued_by_class: HashMap<QueueClass, BTreeSet<RunId>>,
    oldest_of_each_class: BTreeSet<RunId>,
    /// The running runs, in the order in which they end.
    running: BTreeMap<(Timestamp, RunId), Run>,
    /// The number of running runs that hold each concurrency key.
    key_holders: HashMap<String, u64>,
    /// The groups that have an open pull request, each with the time at which that ends.
    open_pulls: HashMap<String, Timestamp>,
    /// The group of each pull request that the loop has opened, by the key of its subject.
    groups_of_pulls: HashMap<String, String>,
}

impl Runs {
    pub(super) fn count(&self) -> Unfinished {
        Unfinished { running: self.running.len() as u64, queued: self.queued.len() as u64, ..Unfinished::default() }
    }

    pub(super) fn has(&self, run: RunId) -> bool {
        self.queued.contains_key(&run) || self.running.keys().any(|(_, id)| *id == run)
    }

    /// Gives the groups that have an open pull request, or a running run that may open one.
    pub(super) fn open_pr_groups(&self, now: Timestamp) -> HashSet<String> {
        let open = self.open_pulls.iter().filter(|(_, until)| **until > now).map(|(group, _)| group);
        let running = self.running.values().map(|run| &run.pending);
        open.chain(running.filter(|run| run.max_open.is_some()).map(|run| &run.pr_group)).cloned().collect()
    }

    /// Gives the group of the loop's own open pull request, if the subject is one.
    pub(super) fn own_pr_group(&self, subject: Option<&Subject>, now: Timestamp) -> Option<String> {
        let group = self.groups_of_pulls.get(&subject?.key()?)?;
        self.open_pulls.get(group).filter(|until| **until > now).map(|_| group.clone())
    }

    pub(super) fn facts<'a>(
        &'a self,
        loop_status: LoopStatus,
        capacity: u64,
        open_pr_groups: &'a HashSet<String>,
    ) -> QueueFacts<'a> {
        QueueFacts {
            loop_status,
            loop_runs: self.count(),
            key_holders: &self.key_holders,
            open_pr_groups,
            is_behind_another: false,
            has_free_slot: self.count().running < capacity,
        }
    }

    /// Gives the newest queued run that has these keys.
    pub(super) fn newest_queued(&self, keys: &ConcurrencyKeys) -> Option<NewestQueued> {
        let id = *self.queued_by_keys.get(keys)?.last()?;
        self.queued.get(&id).map(|run| NewestQueued {
            run: id,
            ready_at: run.pending.ready_at,
            fires: run.fires,
            is_for_a_message: false,
        })
    }

    pub(super) fn join(&mut self, run: RunId) {
        self.queued.entry(run).and_modify(|run| run.fires += 1);
    }

    pub(super) fn enqueue(&mut self, id: RunId, run: Run) {
        let class = self.queued_by_class.entry(QueueClass::new(id, &run.pending)).or_default();
        self.oldest_of_each_class.extend(class.is_empty().then_some(id));
        class.insert(id);
        self.queued_by_keys.entry(run.pending.keys.clone()).or_default().insert(id);
        self.queued.insert(id, run);
    }

    pub(super) fn start(&mut self, id: RunId, run: Run, now: Timestamp) {
        for (key, _) in &run.pending.keys.0 {
            *self.key_holders.entry(key.clone()).or_default() += 1;
        }
        self.running.insert((now.checked_add(run.expected.length).unwrap_or(Timestamp::MAX), id), run);
    }

    /// Starts queued runs, oldest first, for as long as one may start.
    pub(super) fn start_queued(&mut self, loop_status: LoopStatus, capacity: u64, now: Timestamp) {
        while self.count().running < capacity && !self.oldest_of_each_class.is_empty() {
            let open_pr_groups = self.open_pr_groups(now);
            let facts = self.facts(loop_status, capacity, &open_pr_groups);
            let next = self
                .oldest_of_each_class
                .iter()
                .copied()
                .find(|id| may_start(&self.queued[id].pending, &facts, now).is_ok());
            let Some((id, run)) = next.and_then(|id| Some((id, self.dequeue(id)?))) else { return };
            self.start(id, run, now);
        }
    }

    /// Ends the debounce of every queued run.
    pub(super) fn end_debounces(&mut self, now: Timestamp) {
        self.queued.values_mut().for_each(|run| run.pending.ready_at = run.pending.ready_at.min(now));
    }

    /// Takes the runs with these keys out of the queue, or all runs.
    pub(super) fn withdraw(&mut self, only: Option<&ConcurrencyKeys>) -> Vec<Run> {
        let ids: Vec<RunId> = match only {
            Some(keys) => self.queued_by_keys.get(keys).into_iter().flatten().copied().collect(),
            None => self.queued.keys().copied().collect(),
        };
        ids.into_iter().filter_map(|id| self.dequeue(id)).collect()
    }

    /// Ends at `now` the running runs with these keys, or all of them. A run that really was stopped keeps its real
    /// length.
    pub(super) fn halt(&mut self, only: Option<&ConcurrencyKeys>, reason: Reason, now: Timestamp) {
        let goes_on =
            |run: &Run| run.expected.reason == Reason::Cancelled || only.is_some_and(|keys| *keys != run.pending.keys);
        let halted: Vec<_> = self.running.extract_if(.., |_, run| !goes_on(run)).collect();
        for ((_, id), mut run) in halted {
            run.expected.reason = reason;
            run.expected.opened = None;
            self.running.insert((now, id), run);
        }
    }

    pub(super) fn next_end(&self) -> Option<Timestamp> {
        self.running.keys().next().map(|(end, _)| *end)
    }

    /// Removes a run that has ended by `now`, frees its keys, and records the pull requests that it opened.
    pub(super) fn take_ended(&mut self, now: Timestamp) -> Option<Run> {
        let run = self.running.first_entry().filter(|first| first.key().0 <= now)?.remove();
        for (key, _) in &run.pending.keys.0 {
            self.key_holders.entry(key.clone()).and_modify(|holders| *holders -= 1);
        }
        self.key_holders.retain(|_, holders| *holders > 0);
        self.open_pulls.retain(|_, until| *until > now);
        if let Some(opened) = &run.expected.opened {
            let group = &run.pending.pr_group;
            self.open_pulls.insert(group.clone(), opened.until);
            self.groups_of_pulls.extend(opened.subjects.iter().map(|subject| (subject.clone(), group.clone())));
        }
        Some(run)
    }

    fn dequeue(&mut self, id: RunId) -> Option<Run> {
        let run = self.queued.remove(&id)?;
        remove_from_index(&mut self.queued_by_keys, &run.pending.keys, id);
        self.oldest_of_each_class.remove(&id);
        self.oldest_of_each_class.extend(remove_from_index(
            &mut self.queued_by_class,
            &QueueClass::new(id, &run.pending),
            id,
        ));
        Some(run)
    }
}

impl QueueClass {
    fn new(id: RunId, run: &PendingRun) -> Self {
        let group_matters = run.max_open.is_some() && run.pr_group != own_pr_group(id);
        Self { keys: run.keys.clone(), mode: run.mode, pr_group: group_matters.then(|| run.pr_group.clone()) }
    }
}

/// Removes a run from an index, and gives the oldest run that is left under the same key.
fn remove_from_index<Key: Eq + std::hash::Hash>(
    index: &mut HashMap<Key, BTreeSet<RunId>>,
    key: &Key,
    id: RunId,
) -> Option<RunId> {
    let runs = index.get_mut(key)?;
    runs.remove(&id);
    let oldest = runs.first().copied();
    if oldest.is_none() {
        index.remove(key);
    }
    oldest
}
