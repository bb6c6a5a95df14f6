//! Runloop's registry of agents, objects and secrets. These routes are Rondo's only API for the three.
//! `rondo_compat::runloop` translates the bodies.

mod agents;
mod error;
mod extract;
mod objects;
mod routes;
mod secrets;

pub(crate) use self::routes::add_to;
