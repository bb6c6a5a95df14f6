//! How a use case tells the reconcilers of this process that it has committed something.
//!
//! A wake-up carries no work. It only saves the wait for a reconciler's next look, so one that is lost does no harm.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use rondo_core::ids::LoopId;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug)]
pub enum Wakeup {
    /// A loop or a run has changed.
    Runs,
    /// An event has come, or a request to a forge or a channel has ended. It is apart from `Runs`, so that a busy
    /// server does not keep waking the reconcilers that talk to the world outside.
    Outside,
    /// A loop has been archived, or has finished a run since, so its caches may be free to go.
    Archived,
}

#[derive(Default)]
pub(crate) struct Wakeups {
    runs: watch::Sender<()>,
    outside: watch::Sender<()>,
    archived: watch::Sender<()>,
    /// The loops that have had a fire or finished a run since the reaper's last look. One that a crash makes Rondo
    /// forget is seen again at its next fire.
    retention_queue: Mutex<BTreeSet<LoopId>>,
}

impl Wakeups {
    pub(crate) fn sender(&self, wakeup: Wakeup) -> &watch::Sender<()> {
        match wakeup {
            Wakeup::Runs => &self.runs,
            Wakeup::Outside => &self.outside,
            Wakeup::Archived => &self.archived,
        }
    }

    pub(crate) fn check_retention_of(&self, loops: impl IntoIterator<Item = LoopId>) {
        self.retention_queue.lock().unwrap_or_else(PoisonError::into_inner).extend(loops);
    }

    pub(crate) fn take_retention_queue(&self) -> BTreeSet<LoopId> {
        std::mem::take(&mut self.retention_queue.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
