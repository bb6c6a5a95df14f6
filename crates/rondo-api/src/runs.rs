//! Runs, and the workers that they are placed on.

use rondo_core::{
    cluster::Worker,
    ids::RunId,
    run::{Run, RunStatus},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lists::{paged_list, whole_list};

/// The filter of a list of runs.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunQuery {
    /// The loop whose runs to list.
    pub loop_id: Option<String>,
    pub status: Option<RunStatus>,
}

/// The run for which a request was accepted. Read the run to see the effect.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("additionalProperties" = true))]
pub struct AcceptedRun {
    pub id: RunId,
}

paged_list! {
    /// A page of runs, newest first.
    RunList { runs: Run }
}

whole_list! {
    /// All workers.
    WorkerList { workers: Worker }
}
