//! Holds what a worker's tasks share: its lease, its slots and the runs that it is driving.

use std::{
    collections::HashMap,
    fs::File,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rondo_core::ids::RunId;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::lease::Lease;
use crate::{Control, Runner, machine::WorkerSlots};

/// What the operator has chosen for a worker.
#[derive(Clone, Debug)]
pub struct WorkerSettings {
    /// The number of runs that the worker takes at once.
    pub capacity: u64,
    pub labels: Vec<String>,
    /// The time without a renewal after which the worker counts as lost.
    pub lease: Duration,
    pub checkpoint_every: Duration,
}

/// A registered worker.
pub struct Worker {
    pub(super) runner: Runner,
    pub(super) name: String,
    pub(super) settings: WorkerSettings,
    /// The latest lease, which may have lapsed.
    pub(super) lease: watch::Sender<Arc<Lease>>,
    pub(super) slots: WorkerSlots,
    /// The runs that are being claimed or driven. A run only enters while the lease holds.
    live: Mutex<HashMap<RunId, Control>>,
    /// The signal that is sent whenever a run leaves `live`.
    pub(super) released: watch::Sender<()>,
    /// The signal that is sent whenever a run of any worker has been halted or has lost its worker.
    pub(super) changed: watch::Sender<()>,
    pub(super) draining: CancellationToken,
    pub(super) temporal_is_reachable: AtomicBool,
    _name_lock: File,
}

impl Worker {
    pub(super) fn new(runner: Runner, name: String, name_lock: File, settings: WorkerSettings) -> Self {
        Self {
            runner,
            name,
            lease: watch::Sender::default(),
            slots: WorkerSlots::new(settings.capacity as usize),
            settings,
            live: Mutex::default(),
            released: watch::Sender::new(()),
            changed: watch::Sender::new(()),
            draining: CancellationToken::new(),
            temporal_is_reachable: true.into(),
            _name_lock: name_lock,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn labels(&self) -> &[String] {
        &self.settings.labels
    }

    /// Asks that the worker be given no further run. If it is ended before its runs are, that does not count against
    /// them.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.runner.expect_restart(Some(&self.name)).await;
    }

    /// Records whether Temporal answers. While it does not, the worker's slots do not count as free.
    pub fn set_temporal_reachable(&self, is_reachable: bool) {
        self.temporal_is_reachable.store(is_reachable, Ordering::Relaxed);
    }

    pub(super) fn live(&self) -> MutexGuard<'_, HashMap<RunId, Control>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
