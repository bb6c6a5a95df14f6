//! Describes one assignment of a run to this worker, and the gate at which its driver waits between two steps.

use std::time::Duration;

use rondo_core::{cluster::Assignment, run::progress::Step};
use tokio::sync::watch;

/// What a driver needs to know when it runs on a worker.
pub(crate) struct AssignedRun {
    pub(crate) assignment: Assignment,
    pub(crate) gate: Gate,
    pub(crate) checkpoint_every: Duration,
}

/// The place where a driver waits until Temporal asks for its next step. It holds no state while a step is being taken.
#[derive(Clone, Default)]
pub(crate) struct Gate(watch::Sender<Option<GateState>>);

/// Where a driver is when it is not taking a step.
#[derive(Clone, Copy)]
pub(crate) enum GateState {
    WaitingBefore(Step),
    /// The run has no more to do on this worker.
    Done,
    /// The driver failed, and the run needs another try.
    Interrupted,
}

impl Gate {
    /// Waits until the gate is opened for the step `next`.
    pub(crate) async fn wait_before(&self, next: Step) {
        self.0.send_replace(Some(GateState::WaitingBefore(next)));
        let _ = self.0.subscribe().wait_for(Option::is_none).await;
    }

    /// Opens the gate if the driver is waiting at it, and tells where the driver is after that step.
    pub(crate) async fn open(&self) -> GateState {
        self.0.send_if_modified(|state| state.take_if(|state| matches!(state, GateState::WaitingBefore(_))).is_some());
        self.0
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|state| *state)
            .unwrap_or(GateState::Interrupted)
    }

    pub(crate) fn end(&self, state: GateState) {
        self.0.send_replace(Some(state));
    }
}
