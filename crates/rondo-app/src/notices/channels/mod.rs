//! The channels through which a notice can be sent.

mod email;
mod ntfy;
mod send;
mod slack;
mod targets;
mod unsent;
mod web;

pub(crate) use self::send::{send, test_connection};
pub use self::unsent::Unsent;
