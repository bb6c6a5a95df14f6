//! Events: taking them in, and firing the loops that wait for them.

mod fan_out;
pub(crate) mod intake;
pub mod polling;

pub use self::{
    fan_out::fan_out_next,
    intake::{NewEvent, find, list, post, receive_hook, refusals, source_key},
};
