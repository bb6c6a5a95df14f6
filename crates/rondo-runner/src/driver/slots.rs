//! Holds as many of the machine's slots as a stage's candidates can use, and lets them take turns in those.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use rondo_app::runs::candidates;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use crate::{machine::Slot, steps::RunContext};

/// The interval at which a free slot is looked for while a candidate waits for its turn.
const LOOKED_FOR_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Slots<'a> {
    context: &'a RunContext<'a>,
    /// The number of slots that the run holds, with the one that it has had from its start.
    held: AtomicUsize,
    /// The number of candidates that are at work or wait for their turn.
    wanted: AtomicUsize,
    /// The slots beyond its own that the run holds of a worker's.
    of_worker: Mutex<Vec<Slot>>,
    free: Semaphore,
    turn_ended: Notify,
}

impl<'a> Slots<'a> {
    pub(super) fn new(context: &'a RunContext<'a>, candidates: usize) -> Self {
        Self {
            context,
            held: 1.into(),
            wanted: candidates.into(),
            of_worker: Mutex::default(),
            free: Semaphore::new(1),
            turn_ended: Notify::new(),
        }
    }

    pub(super) async fn wait_for_turn(&self) -> Result<SemaphorePermit<'_>> {
        Ok(self.free.acquire().await?)
    }

    pub(super) fn end_turn(&self, turn: SemaphorePermit<'_>) {
        self.wanted.fetch_sub(1, Relaxed);
        drop(turn);
        self.turn_ended.notify_one();
    }

    /// Gives the number of candidates that must follow each other in one slot, if no more slots come free.
    pub(super) fn turns_left(&self) -> usize {
        self.wanted.load(Relaxed).div_ceil(self.held.load(Relaxed))
    }

    /// Adjusts the slots until every candidate has had its turn.
    pub(super) async fn keep_adjusted(&self) -> Result<()> {
        while self.wanted.load(Relaxed) > 0 {
            let _ = tokio::time::timeout(LOOKED_FOR_EVERY, self.turn_ended.notified()).await;
            self.adjust().await?;
        }
        self.adjust().await
    }

    /// Takes the free slots that candidates are waiting for, and gives back those that none needs any more.
    pub(super) async fn adjust(&self) -> Result<()> {
        let RunContext { runner, run, control, .. } = self.context;
        let extra = || self.held.load(Relaxed) - 1;
        while self.held.load(Relaxed) < self.wanted.load(Relaxed) && control.ending().is_none() {
            let of_worker = runner.assigned.as_ref().map(|assigned| assigned.slots.try_take());
            if matches!(of_worker, Some(None)) || !candidates::take_slot(&runner.app, run, extra() as u64).await? {
                break;
            }
            self.of_worker().extend(of_worker.flatten());
            self.held.fetch_add(1, Relaxed);
            self.free.add_permits(1);
        }
        let needed = self.wanted.load(Relaxed).max(1);
        if self.held.fetch_min(needed, Relaxed) > needed {
            self.of_worker().truncate(extra());
            candidates::keep_slots(&runner.app, run, extra() as u64).await?;
        }
        Ok(())
    }

    fn of_worker(&self) -> MutexGuard<'_, Vec<Slot>> {
        self.of_worker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
