//! Builds the agent's workspace, for a new run or for one that has moved to this worker.

mod earlier_work;
mod prepare;
mod restore;
mod setup;
mod toolchains;

pub(super) use self::{
    earlier_work::take_over,
    prepare::{remember_setup, run_only_if, set_up_workspace},
    setup::run_setup_again,
};
pub(crate) use self::{prepare::prepare, restore::restore_on_worker};
