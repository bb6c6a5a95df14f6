//! The pull requests that loops open, and the rounds in which a loop mends its own.

pub mod claims;
pub mod follow_up;
mod records;
pub(crate) mod snapshot;

pub use self::records::{Push, list, list_open, record_push, record_state};
pub(crate) use self::records::{after_run, record_move, refund_round};
