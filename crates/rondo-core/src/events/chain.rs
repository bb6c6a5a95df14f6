//! The event by which one run's end starts other loops, and the bound on how far that can go.

use serde::Serialize;

use crate::{
    fire::{Admission, FireReason, Verdict},
    ids::{LoopId, RunId},
    outcome::{Outcome, Reason},
};

pub const RUN_FINISHED: &str = "rondo:run.finished";

/// The number of runs that may follow each other after the first of a chain.
const DEEPEST: u64 = 5;

/// The payload of [`RUN_FINISHED`]. The serialised names are public.
#[derive(Serialize)]
pub struct RunFinished<'a> {
    #[serde(rename = "loop")]
    pub loop_name: &'a str,
    pub loop_id: LoopId,
    pub run_id: RunId,
    pub outcome: Outcome,
    pub reason: Reason,
    pub detail: &'a str,
    pub summary: String,
    /// The address of the first pull request that the run has opened or added to.
    pub pull_request: Option<&'a str>,
    /// The number of runs before this one in its chain.
    pub depth: u64,
}

/// Refuses to start a run after one that is as deep in its chain as a run may be.
pub fn by_depth(depth_of_finished_run: u64) -> Option<Admission> {
    let detail = format!("a chain ends with the {DEEPEST} runs that follow its first");
    (depth_of_finished_run >= DEEPEST).then(|| Admission::new(Verdict::Refused, FireReason::ChainTooDeep, detail))
}
