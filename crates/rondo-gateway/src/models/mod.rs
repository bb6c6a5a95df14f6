//! The model proxy authenticates and sanitizes a request, reserves its worst case, forwards it, and settles its cost.
//!
//! A request enters at `handler`, and `call` takes it through the remaining steps.

mod api;
mod body;
mod call;
mod handler;
mod health_check;
mod media;
mod meter;
mod rejection;
mod relay;
mod request;
mod sanitize;

pub use self::health_check::test_upstream;
pub(crate) use self::{body::LARGEST_REQUEST, handler::answer};
