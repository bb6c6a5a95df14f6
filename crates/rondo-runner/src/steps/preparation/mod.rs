//! Builds the agent's workspace, for a new run, for a candidate, or after a move to this worker.

mod candidate;
mod earlier_work;
mod prepare;
mod previous_runs;
mod restore;
mod setup;
mod toolchains;

pub(crate) use self::{
    candidate::prepare_candidate,
    prepare::prepare,
    restore::{restore_candidate, restore_on_worker},
};
pub(super) use self::{
    earlier_work::take_over,
    prepare::{remember_setup, run_only_if, set_up_workspace},
    setup::run_setup_again,
};
