//! Holds what the runs on one machine share: the runner, the runs' locks and the cache of setups.

mod assigned_run;
mod run_locks;
mod runner;
mod setup_cache;

pub use self::runner::Runner;
pub(crate) use self::{
    assigned_run::{AssignedRun, Slot, WorkerSlots},
    run_locks::{LOCK, RunLocks, TRIAL_MARK},
};
