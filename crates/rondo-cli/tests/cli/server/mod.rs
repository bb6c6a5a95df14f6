//! `rondo serve`, through its APIs.

mod access;
mod agent_ceo;
mod client;
mod loops;
mod operating;
mod recovery;
