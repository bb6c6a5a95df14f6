//! PostHog's API for loops and sandbox environments. `rondo_compat::posthog` translates the bodies.

mod environments;
mod error;
mod extract;
mod loops;
mod routes;
mod runs;

pub(crate) use self::{
    error::Error,
    routes::{PREFIX, add_to},
};
