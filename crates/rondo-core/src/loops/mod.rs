//! A loop's state, and the rules by which that changes from the loop's creation to its end.
//!
//! Invariant: a loop shows an end status only when none of its runs is unfinished, and leaves it only by `resume`.

pub mod agent_totals;
mod commands;
pub mod edit;
mod ending;
pub mod forecast;
pub mod history;
pub mod naming;
pub mod notices;
mod notify;
mod receipt;
mod recording;
pub mod repository;
pub mod slots;
mod state;
mod status;
mod trouble;
pub mod uses;

pub use self::{
    receipt::{Receipt, Recheck},
    state::{Loop, State},
    status::{LoopCommand, LoopStatus, StatusCause, Unfinished},
    trouble::Trouble,
};
