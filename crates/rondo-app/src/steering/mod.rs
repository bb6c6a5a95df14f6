//! How people direct a run: with messages, and with their decision about a result that waits. Both come through an API,
//! from the command line, or as comments on a forge.
//!
//! Invariants: a message is stored before it is acknowledged, and starts at most one run. No message approves anything.

pub mod approvals;
pub(crate) mod comments;
pub mod messages;
mod person;
pub(crate) mod replies;
