//! Replays a past period through a proposed definition, and through the loop's current one beside it.
//!
//! Every verdict comes from the functions that admit real fires. A run that really took place is given its own length,
//! spend and outcome, and any other is a typical one. The loop is taken to be alone on the server.

mod counters;
mod past;
mod replay;
mod report;
mod report_builder;
mod request;
mod runs;
mod setup;
mod simulation;
#[cfg(test)]
mod tests;

pub use self::{
    past::{FireCause, HistoryItem, OpenedPulls, Past, PastCall, PastEvent, PastRun},
    replay::Rehearsal,
    report::{Change, ReasonCount, RehearsalReport, RehearsedFire, Tally},
    setup::{RehearsalSetup, RehearsedLoop},
};
