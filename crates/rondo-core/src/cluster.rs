//! The workers of a cluster, and which of them may take a run. The serialised names are public.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ids::RunId, string_enum};

string_enum! {
    pub enum WorkerStatus { Ready, Draining, LowDisk, NoTemporal, Lost }
}

/// A machine of the cluster that carries out runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Worker {
    pub name: String,
    pub status: WorkerStatus,
    pub labels: Vec<String>,
    /// The number of runs that the worker can carry out at once.
    pub capacity: u64,
    pub running: u64,
    pub version: String,
    /// The time at which the worker last reported that it is alive.
    #[schemars(with = "String")]
    pub seen_at: Timestamp,
}

/// One claim of a worker on a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    pub run: RunId,
    /// The number of claims that the run has had. Only the worker with the latest may act for it.
    pub epoch: u64,
}

/// A running run that has no worker, as Temporal is told of it.
#[derive(Clone, Debug)]
pub struct Task {
    pub run: RunId,
    /// The number of claims that the run has had so far, which tells this task from its earlier ones.
    pub epoch: u64,
    /// The label that its worker must have.
    pub label: Option<String>,
    /// The time without a heartbeat after which Temporal is to try another worker.
    pub heartbeat_timeout: Duration,
}

/// What decides whether a worker may take a running run.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClaimFacts<'a> {
    /// Whether another worker holds the run's fence.
    pub is_held: bool,
    pub is_halted: bool,
    /// Whether any worker has ever taken the run.
    pub has_begun: bool,
    /// The other worker that has the run's workspace, if there is one.
    pub with_workspace: Option<&'a Worker>,
    pub label: Option<&'a str>,
    /// Whether the claiming worker has the label and a free slot.
    pub has_room: bool,
}

/// Why a worker does not take a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NotClaimed {
    /// The run needs no worker any more.
    Over,
    /// Another worker has the run or is about to take it, but may yet be lost.
    Elsewhere,
    NoRoom,
}

/// A run is left to the worker that has its workspace, if that can take it. A halted run only saves its work, so it
/// needs neither a slot nor a label, and a server finishes one that has not begun.
pub fn may_claim(facts: ClaimFacts<'_>) -> Result<(), NotClaimed> {
    let will_take_it = |worker: &Worker| {
        let has_label = facts.label.is_none_or(|label| worker.labels.iter().any(|own| own == label));
        let has_room = worker.status == WorkerStatus::Ready && worker.running < worker.capacity && has_label;
        has_room || (facts.is_halted && worker.status != WorkerStatus::Lost)
    };
    if facts.is_halted && !facts.has_begun {
        Err(NotClaimed::Over)
    } else if facts.is_held || facts.with_workspace.is_some_and(will_take_it) {
        Err(NotClaimed::Elsewhere)
    } else if facts.has_room || facts.is_halted {
        Ok(())
    } else {
        Err(NotClaimed::NoRoom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worker(status: WorkerStatus, running: u64) -> Worker {
        let labels = vec!["gpu".to_owned()];
        Worker {
            name: "a".into(),
            status,
            labels,
            capacity: 2,
            running,
            version: String::new(),
            seen_at: Timestamp::MIN,
        }
    }

    #[test]
    fn a_run_is_left_to_its_holder_and_to_the_worker_that_can_go_on_in_its_workspace() {
        let free = ClaimFacts { has_begun: true, has_room: true, ..ClaimFacts::default() };
        assert_eq!(may_claim(free), Ok(()));
        assert_eq!(may_claim(ClaimFacts { has_room: false, ..free }), Err(NotClaimed::NoRoom));
        assert_eq!(may_claim(ClaimFacts { is_held: true, has_room: false, ..free }), Err(NotClaimed::Elsewhere));

        let beside = |other, label| may_claim(ClaimFacts { with_workspace: Some(&other), label, ..free });
        assert_eq!(beside(worker(WorkerStatus::Ready, 1), Some("gpu")), Err(NotClaimed::Elsewhere));
        assert_eq!(beside(worker(WorkerStatus::Ready, 1), Some("arm")), Ok(()));
        assert_eq!(beside(worker(WorkerStatus::Ready, 2), None), Ok(()));
        assert_eq!(beside(worker(WorkerStatus::Draining, 0), None), Ok(()));
    }

    #[test]
    fn a_halted_run_needs_no_room() {
        let halted = ClaimFacts { is_halted: true, has_begun: true, ..ClaimFacts::default() };
        assert_eq!(may_claim(halted), Ok(()));
        assert_eq!(may_claim(ClaimFacts { has_begun: false, ..halted }), Err(NotClaimed::Over));

        let beside = |other| may_claim(ClaimFacts { with_workspace: Some(&other), ..halted });
        assert_eq!(beside(worker(WorkerStatus::Draining, 2)), Err(NotClaimed::Elsewhere));
        assert_eq!(beside(worker(WorkerStatus::Lost, 0)), Ok(()));
    }
}
