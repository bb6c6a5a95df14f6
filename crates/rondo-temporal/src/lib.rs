//! Lets Temporal schedule runs. Each is one standalone activity on the task queue of its label, which every worker with
//! that label polls while it has a free slot.
//!
//! No rule lives here, and only ids and labels cross Temporal. The crate is internal and offers no Rust API.
//!
//! It uses Temporal's client and not its worker, because that cannot share one set of slots among several task queues.

mod connection;
mod handover;
mod polling;

pub use self::connection::Temporal;
