//! Tracks until when a worker may commit for its runs, by the machine's own clock.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use rondo_sandbox::uptime;
use tokio_util::sync::CancellationToken;

/// The worker's right to commit for its runs. Once a lease has lapsed, it never holds again.
#[derive(Default)]
pub(super) struct Lease {
    /// The id that the store gave this registration of the worker, which each renewal must show.
    pub(super) registration_id: String,
    /// The machine's uptime at which the lease lapses.
    pub(super) until: Mutex<Duration>,
    /// The token that is cancelled once the worker has noticed the lapse.
    pub(super) lapsed: CancellationToken,
}

impl Lease {
    pub(super) fn holds(&self) -> bool {
        !self.left().is_zero()
    }

    pub(super) fn left(&self) -> Duration {
        self.until.lock().unwrap_or_else(PoisonError::into_inner).saturating_sub(uptime())
    }

    /// Moves the end of the lease unless it has lapsed, and tells whether it still held.
    pub(super) fn move_end(&self, to: Duration) -> bool {
        let mut until = self.until.lock().unwrap_or_else(PoisonError::into_inner);
        let holds = uptime() < *until;
        *until = if holds { to } else { Duration::ZERO };
        holds
    }
}
