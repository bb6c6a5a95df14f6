//! The channels through which a notice can be sent.

mod email;
mod send;
mod unsent;
mod web;

pub(crate) use self::send::send;
pub use self::{send::test_connection, unsent::Unsent};
