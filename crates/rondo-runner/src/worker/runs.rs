//! Claims the runs that come to this worker, and drives each to its end or its next wait.

use std::{sync::Arc, time::Duration};

use rondo_app::cluster::claims::{self, Claim, Claimant};
use rondo_core::{cluster::NotClaimed, ids::RunId};
use tokio::time::{sleep, timeout};

use super::{lease::Lease, state::Worker};
use crate::{
    Control, Runner,
    driver::{TryOutcome, try_served_run},
    machine::{AssignedRun, Slot},
};

/// The pauses between two looks at a run that another worker holds. They double from the first to the second.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(4);
/// The pause before a worker that can take no run looks at its disk and its lease again.
const PAUSE_WHILE_UNFIT: Duration = Duration::from_millis(200);

/// What the scheduler is to be told of a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaskEnd {
    /// The run has finished, or waits in the queue or for approval.
    Done,
    /// This worker cannot see the run through, so the scheduler is to try again.
    HandedBack,
}

impl Worker {
    /// Waits until the worker could take another run. For one that is draining, that is never.
    pub async fn until_free(&self) {
        loop {
            self.slots.until_free().await;
            if self.is_fit() {
                return;
            }
            sleep(PAUSE_WHILE_UNFIT).await;
        }
    }

    /// Sees to a run that the scheduler has given to this worker. The slot is taken by this call, and not by its future.
    ///
    /// While another worker holds the run, the task only waits, and takes no slot for that.
    pub fn take(self: &Arc<Self>, run: RunId) -> impl Future<Output = TaskEnd> + Send + use<> {
        let worker = self.clone();
        let lease = self.lease.borrow().clone();
        let slot = self.try_take_slot();
        // The driver of a worker that is cut off may hang in the database, and the run must not wait for that.
        async move { lease.lapsed.run_until_cancelled(worker.see_through(run, slot)).await.unwrap_or(TaskEnd::HandedBack) }
    }

    async fn see_through(self: Arc<Self>, run: RunId, mut slot: Option<Slot>) -> TaskEnd {
        let mut changed = self.changed.subscribe();
        let mut wait = SHORTEST_WAIT;
        loop {
            match tokio::spawn(self.clone().claim_and_drive(run, slot)).await {
                Ok(NotClaimed::Over) => return TaskEnd::Done,
                Ok(NotClaimed::Elsewhere) if !self.draining.is_cancelled() => {}
                Ok(NotClaimed::Elsewhere | NotClaimed::NoRoom) | Err(_) => return TaskEnd::HandedBack,
            }
            let _ = timeout(wait, changed.changed()).await;
            wait = LONGEST_WAIT.min(wait * 2);
            slot = self.try_take_slot();
        }
    }

    /// Drives the run for as long as this worker can claim it, and says why it cannot after that.
    pub(super) async fn claim_and_drive(self: Arc<Self>, run: RunId, slot: Option<Slot>) -> NotClaimed {
        let lease = self.lease.borrow().clone();
        {
            let mut live = self.live();
            if !lease.holds() {
                return NotClaimed::NoRoom;
            } else if live.contains_key(&run) {
                return NotClaimed::Elsewhere;
            }
            live.insert(run, Control::default());
        }
        let reason = self.drive_while_claimed(run, &lease, slot.is_some()).await;
        self.live().remove(&run);
        self.released.send_replace(());
        reason
    }

    async fn drive_while_claimed(&self, run: RunId, lease: &Arc<Lease>, has_slot: bool) -> NotClaimed {
        let claimant =
            Claimant { name: &self.name, lease_token: &lease.registration_id, labels: self.labels(), has_slot };
        loop {
            // Each try has a control of its own, since a halt cannot be undone.
            let control = Control::default();
            self.live().insert(run, control.clone());
            if !lease.holds() {
                return NotClaimed::NoRoom;
            }
            let claim = match claims::claim(&self.runner.app, run, &claimant).await {
                Ok(Ok(claim)) => claim,
                Ok(Err(reason)) => return reason,
                Err(error) => {
                    tracing::error!(run_id = %run, "the run cannot be claimed: {error:#}");
                    sleep(SHORTEST_WAIT).await;
                    return NotClaimed::Elsewhere;
                }
            };
            claim.halt.iter().for_each(|ending| control.halt(ending.clone()));
            match try_served_run(&self.runner_for(&claim, lease.clone()), run, control).await {
                TryOutcome::Finished => return NotClaimed::Over,
                TryOutcome::Released | TryOutcome::Interrupted => {}
            }
        }
    }

    fn runner_for(&self, claim: &Claim, lease: Arc<Lease>) -> Runner {
        let assigned = AssignedRun {
            assignment: claim.assignment,
            is_fresh: claim.is_fresh,
            checkpoint_every: self.settings.checkpoint_every,
            slots: self.slots.clone(),
        };
        let app = self.runner.app.fenced(claim.assignment, move || lease.holds());
        Runner { app, assigned: Some(Arc::new(assigned)), ..self.runner.clone() }
    }

    pub(super) fn try_take_slot(&self) -> Option<Slot> {
        self.is_fit().then(|| self.slots.try_take()).flatten()
    }

    fn is_fit(&self) -> bool {
        self.lease.borrow().holds() && !self.draining.is_cancelled() && !self.runner.app.disk_is_low()
    }
}
