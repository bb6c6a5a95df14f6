//! Events, the index of the loops that wait for them, and the repositories that are polled for them.

pub mod own_writes;
mod rows;
pub mod senders;
pub mod subscriptions;
pub mod threads;
pub mod watches;

pub use self::rows::*;
