//! Drives runs through Temporal. Each assignment of a run to a worker is one workflow, on that worker's own task queue.
//!
//! No rule lives here, and only ids and the names of steps cross Temporal. The crate is internal and offers no Rust
//! API.

mod connection;
mod workflow;

pub use self::connection::Temporal;
