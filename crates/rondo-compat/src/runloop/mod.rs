//! Runloop's registry of agents, objects and secrets.

pub mod agents;
pub mod objects;
mod paging;
pub mod secrets;
mod sharing;

pub use self::paging::Paging;
