//! Runs: reading them, starting those that wait, what a run may ask for as it goes on, and their end.

pub mod artifacts;
mod binary_hunks;
pub mod candidates;
pub mod carried;
mod control;
pub mod conversations;
pub mod destination;
mod finish;
pub mod local;
pub mod queue;
mod read;
pub mod requests;
pub mod search;
pub mod todos;
pub mod totals;

pub use rondo_store::runs::{StoredRun, history::RunFilter};

pub(crate) use self::finish::interrupt_in;
pub use self::{
    control::{cancel, deliver, deliver_in_foreground, ending_if_offered, redeliver},
    finish::{MovedResult, finish, interrupt, start_over, wait_for_approval},
    read::{find, is_finished, list, load, view},
};
