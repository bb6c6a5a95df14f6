//! Runs a worker, which is a machine that runs sandboxes for servers elsewhere.
//!
//! The database says which runs are this worker's, and for how long. Temporal only says when each takes its next step,
//! so a step that is under way outlasts an outage of Temporal, and is not begun a second time.

mod identity;
mod lease;
mod renewal;
mod service;

pub use self::service::{Worker, WorkerSettings};
