//! Holds what the runs on one machine share: the runner, the runs' locks and the caches of setups and spaces.

mod assigned_run;
mod run_locks;
mod runner;
mod setup_cache;
mod spares;

pub(crate) use self::{
    assigned_run::{AssignedRun, Slot, WorkerSlots},
    run_locks::{LOCK, RunLocks, TRIAL_MARK},
    spares::MOST_SPARES,
};
pub use self::{runner::Runner, spares::Reuse};
