//! Runs: reading them, starting those that wait, what a run may ask for as it goes on, and their end.

pub mod artifacts;
mod binary_hunks;
pub mod carried;
mod control;
mod finish;
pub mod local;
pub mod queue;
mod read;
pub mod requests;

pub use rondo_store::runs::history::RunFilter;

pub(crate) use self::finish::interrupt_in;
pub use self::{
    control::{cancel, redeliver},
    finish::{finish, interrupt},
    read::{find, is_finished, list, load, view},
};
