//! The workers of a cluster, and the runs that are assigned to them. The serialised names are public.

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

/// One assignment of a run to a worker. It is all that Temporal is told, so its names are part of every history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Assignment {
    pub run: RunId,
    /// The number of assignments that the run has had. Only the worker with the latest may act for it.
    // Temporal's histories hold it under this name.
    #[serde(rename = "stint")]
    pub epoch: u64,
}

/// A run that is to go on, and the worker that is to take it.
#[derive(Clone, Debug)]
pub struct Placement {
    pub assignment: Assignment,
    pub worker: String,
}
