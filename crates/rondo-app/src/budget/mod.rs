//! What model calls may spend, and when a provider must be left alone.

pub mod backoffs;
mod calls;
mod limits;

pub(crate) use self::calls::close_lost_calls;
pub use self::calls::{RunBudget, abandon_calls};
