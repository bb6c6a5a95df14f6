//! git on the host. It only ever runs in the owner's repository and in Rondo's mirrors, never where an agent can write.
//!
//! The crate is internal and offers no Rust API.

mod carry;
mod checkout;
mod git;
mod mirror;

pub use self::{checkout::Checkout, mirror::Mirrors};
