//! Takes a run through its steps: in the foreground, in a server, or on a worker.
//!
//! What happens next is decided by `rondo-core`, and what a run's end means for its loop by `rondo-app`. This crate
//! does the work in between: workspaces, sandboxes, agents, checks and delivery. It is internal and offers no Rust API.

mod carry;
mod checkpoint;
mod claims;
mod complete;
mod control;
mod delivery;
mod dispatcher;
mod driver;
mod foreground;
mod journal;
mod ledger;
mod live_log;
mod migration;
mod outputs;
mod repos;
mod runner;
mod served;
mod setups;
mod steps;
mod tools;
mod transcript;
mod worker;
mod workspace;

pub use self::{
    control::Control,
    dispatcher::Dispatcher,
    foreground::Fired,
    migration::{Migrated, migrate},
    runner::Runner,
    worker::{Worker, WorkerSettings},
};
