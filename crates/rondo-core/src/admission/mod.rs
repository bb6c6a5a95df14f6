//! Whether a fire makes a run, and when that run may start.

mod candidate;
mod decide;
mod start;
#[cfg(test)]
mod tests;

pub use self::{
    candidate::{Candidate, ConcurrencyKeys, Origin, own_pr_group},
    decide::{AdmissionFacts, ROLLING_DAY, Waiting, admit, by_status},
    start::{QueueFacts, WaitReason, may_start},
};
