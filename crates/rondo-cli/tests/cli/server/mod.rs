//! `rondo serve`, through its APIs.

mod access;
mod agent_ceo;
mod loops;
mod recovery;
