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

/// What a person says to a run.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageBody {
    /// Up to 64 KiB of text, which the agent is to follow.
    pub text: String,
}

/// What comes with a decision about a result that waits for approval.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecisionBody {
    /// With a rejection, a message that sends the run back to its agent. With an approval, a comment for the record.
    pub text: Option<String>,
    /// The run's `approval.digest` as it was seen. The decision is refused if the result has changed since.
    pub digest: Option<String>,
}

paged_list! {
    /// A page of runs, newest first.
    RunList { runs: Run }
}

whole_list! {
    /// All workers.
    WorkerList { workers: Worker }
}
