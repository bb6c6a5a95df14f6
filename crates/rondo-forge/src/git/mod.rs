//! This module runs git on the host: in a user's checkout, in Rondo's mirrors, and against remotes.

mod checkout;
mod command;
mod commits;
mod files;
mod history;
mod join;
mod kept_work;
mod mirror;
mod remote;
mod upkeep;

pub use self::{
    checkout::Checkout,
    commits::Change,
    history::CACHE as HISTORY_CACHE,
    mirror::Mirrors,
    remote::{Remote, Tip},
    upkeep::{MAINTENANCE_LOCK, Mirror},
};
