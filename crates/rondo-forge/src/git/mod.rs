//! This module runs git on the host: in a user's checkout, in Rondo's mirrors, and against remotes.

mod checkout;
mod command;
mod commits;
mod files;
mod join;
mod kept_work;
mod mirror;
mod remote;

pub use self::{
    checkout::Checkout,
    commits::Change,
    mirror::Mirrors,
    remote::{Remote, Tip},
};
