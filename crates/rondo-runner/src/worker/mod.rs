//! Runs a worker, which is a machine that runs sandboxes for servers elsewhere.
//!
//! Temporal gives the worker a run, and the worker claims that run's fence in the database. It then takes all of the run's
//! steps for as long as it holds its lease, so an outage of Temporal interrupts nothing.

mod identity;
mod lease;
mod renewal;
mod runs;
mod service;
mod state;

pub use self::{
    runs::TaskEnd,
    state::{Worker, WorkerSettings},
};
