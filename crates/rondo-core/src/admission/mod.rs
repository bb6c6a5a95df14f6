//! Whether a fire makes a run, and when that run may start.

mod decide;
mod pending_run;
mod start;
#[cfg(test)]
mod tests;

pub use self::{
    decide::{AdmissionFacts, NewestQueued, admit, by_status, queued},
    pending_run::{ConcurrencyKeys, Origin, PendingRun, own_pr_group},
    start::{QueueFacts, WaitReason, may_start},
};
