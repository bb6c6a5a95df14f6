//! Tessl's API for loops, launch runs, environments and findings. `rondo_compat::tessl` translates the bodies.
//!
//! A handler that checks a scope itself does so to refuse the key before the body is validated. The use case checks it
//! in any case.

mod environments;
mod error;
mod extract;
mod findings;
mod loops;
mod routes;
mod runs;

pub(crate) use rondo_compat::tessl::PREFIX;

pub(crate) use self::{error::Error, routes::add_to};
