//! Builds the agent's workspace, for a new run or for one that has moved to this worker.

mod prepare;
mod restore;
mod setup;
mod toolchains;

pub(crate) use self::{prepare::prepare, restore::restore_on_worker};
pub(super) use self::{
    prepare::{remember_setup, run_only_if, set_up_workspace},
    restore::take_over,
    setup::run_setup_again,
};
