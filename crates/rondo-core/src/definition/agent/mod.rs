//! The agents of a loop: the one that does the work, and the reviewer.

mod config;
mod package;
mod reviewer;

pub use self::{
    config::AgentConfig,
    package::{Agent, Builtin, Package, Source},
    reviewer::Reviewer,
};
