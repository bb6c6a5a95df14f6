//! Takes in events, and lists them.

pub(crate) mod intake;
pub mod polling;

pub use self::intake::{NewEvent, find, list, post, receive_hook, refusals, source_key};
