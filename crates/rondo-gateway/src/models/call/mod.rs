//! Carries out one model call, from the request's body to its settlement. The steps begin in `run`.
//!
//! Invariant: nothing that costs money is sent without a committed reservation, and every reservation is settled before
//! the task ends.

mod context;
mod exchange;
mod reserve;
mod run;
mod settle;

pub(super) use self::context::Call;
