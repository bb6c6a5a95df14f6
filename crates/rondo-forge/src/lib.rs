//! git on the host, and the APIs of forges and Linear.
//!
//! git only ever runs in the owner's repository and in Rondo's mirrors, never where an agent can write. The crate is
//! internal and offers no Rust API.

mod api;
mod carry;
mod checkout;
mod commits;
mod files;
mod git;
mod linear;
mod mirror;
mod remote;

pub use self::{
    api::{
        Cursor, Dial, Forges, Guard, NewPull, Polled, PullInfo, Reading, Refused, Repository, Unavailable, status_of,
    },
    checkout::Checkout,
    commits::Change,
    linear::Tracker,
    mirror::Mirrors,
    remote::{Remote, Tip},
};
