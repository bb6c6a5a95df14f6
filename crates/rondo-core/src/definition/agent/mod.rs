//! The agents of a loop: those that do the work, in their stages, and the reviewer.

mod config;
mod package;
mod reviewer;
mod stages;

pub use self::{
    config::AgentConfig,
    package::{Agent, Builtin, Package, Source},
    reviewer::Reviewer,
    stages::{Stage, StageAgent, StageKind, Stages},
};
