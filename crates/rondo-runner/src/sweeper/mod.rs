//! Frees what has expired on this machine: kept workspaces, cached setups, installs and mirrors.

mod mirrors;
mod pass;
mod workspaces;

pub(crate) use self::pass::sweep_continuously;
pub use self::{
    pass::{start_sweeper, sweep},
    workspaces::remove_undelivered,
};
