//! Describes one assignment of a run to this worker.

use std::{sync::Arc, time::Duration};

use rondo_core::cluster::Assignment;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

/// What a driver needs to know when it runs on a worker.
pub(crate) struct AssignedRun {
    pub(crate) assignment: Assignment,
    /// Whether the run has had no workspace before this assignment.
    pub(crate) is_fresh: bool,
    pub(crate) checkpoint_every: Duration,
    /// The worker's slots, of which the run's candidates may take more.
    pub(crate) slots: WorkerSlots,
}

/// A worker's capacity. Each run and each further candidate holds one slot.
#[derive(Clone)]
pub(crate) struct WorkerSlots {
    free: Arc<Semaphore>,
    freed: watch::Sender<()>,
}

/// One slot, which is free again once this is dropped.
pub(crate) struct Slot {
    permit: Option<OwnedSemaphorePermit>,
    freed: watch::Sender<()>,
}

impl WorkerSlots {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(capacity)), freed: watch::Sender::new(()) }
    }

    pub(crate) fn try_take(&self) -> Option<Slot> {
        Some(Slot { permit: Some(self.free.clone().try_acquire_owned().ok()?), freed: self.freed.clone() })
    }

    /// Waits until a slot is free, without taking it.
    pub(crate) async fn until_free(&self) {
        let _ = self.freed.subscribe().wait_for(|()| self.free.available_permits() > 0).await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        drop(self.permit.take());
        self.freed.send_replace(());
    }
}
