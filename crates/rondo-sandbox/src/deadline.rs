//! Provides the clock for deadlines. A sandbox ends itself at its deadline unless the host extends it, even if Rondo is
//! frozen.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Gives the time since the machine started, including the time for which it was suspended. Sandboxes share this clock.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}
