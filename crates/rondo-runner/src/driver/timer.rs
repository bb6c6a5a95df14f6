//! Holds a run to its time limits.

use std::time::Duration;

use rondo_core::{
    outcome::{Ending, Reason},
    run::progress::Progress,
    units::show_duration,
};
use rondo_store::runs::StoredRun;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{Control, Runner};

/// The time that a run may still take.
pub(super) struct TimeLeft {
    pub(super) duration: Duration,
    /// How the run ends once that time is up.
    timeout: Ending,
}

/// Starts a timer that halts the run once its time is up. Dropping the handle cancels the timer.
pub(super) fn start_timer(
    runner: &Runner,
    run: &StoredRun,
    progress: &Progress,
    control: &Control,
) -> AbortOnDropHandle<()> {
    let TimeLeft { duration, timeout } = time_left(run, progress, runner);
    control.halt_at(Instant::now() + duration, timeout)
}

/// Works out how long the run may still take, and how it ends after that.
pub(super) fn time_left(run: &StoredRun, progress: &Progress, runner: &Runner) -> TimeLeft {
    let limits = &run.definition.limits;
    let left_for_run = limits.run.time.saturating_sub(progress.elapsed);
    // A served loop's deadline can be changed, so the scheduler watches that.
    let left_for_loop = limits
        .deadline(run.loop_created_at)
        .filter(|_| !run.home.is_served())
        .map(|end| end.duration_since(runner.app.now()).try_into().unwrap_or_default());
    match left_for_loop {
        Some(left) if left < left_for_run => {
            TimeLeft { duration: left, timeout: Reason::Timeout.because("the loop reached limits.total.time") }
        }
        _ => TimeLeft {
            duration: left_for_run,
            timeout: Reason::Timeout
                .because(format!("the run reached limits.run.time of {}", show_duration(limits.run.time))),
        },
    }
}
