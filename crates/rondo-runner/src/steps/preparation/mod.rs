//! Builds the agent's workspace, for a new run or for one that has moved to this worker.

mod prepare;
mod restore;
mod setup;

pub(crate) use self::{prepare::prepare, restore::restore_on_worker};
