//! The work that a server does in the background.
//!
//! A reconciler takes no arguments: it reads the database and moves the world toward it. So starting after a crash is no
//! different from any other wake-up, and one that fails simply tries again at its next.

mod cluster;
mod follower;
mod harness;
mod jobs;
mod notifier;
mod poller;
pub mod reaper;
mod replier;
pub mod scheduler;
mod start;
mod trust_checker;

pub use self::{
    harness::spawn,
    start::{prepare, start},
};
