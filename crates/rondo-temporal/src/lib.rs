//! Drives runs through Temporal: one workflow for each placement of a run on a worker, on that worker's own task queue.
//!
//! No rule lives here, and only ids and the names of steps cross Temporal. The crate is internal and offers no Rust API.

mod link;
mod workflow;

pub use self::link::Temporal;
