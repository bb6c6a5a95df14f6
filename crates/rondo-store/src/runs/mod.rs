//! Runs, the fires that make them, the queue that they wait in, and what they leave behind.

pub mod archives;
pub mod artifacts;
pub mod backoffs;
pub mod base_checks;
pub mod candidates;
pub mod expiry;
pub mod fires;
pub mod history;
pub mod listings;
pub mod messages;
pub mod queue;
mod rows;
pub mod search;
pub mod waiting;

pub use self::rows::*;
