//! Installs agents, starts them, and reads what they print into one event type.
//!
//! The crate is internal and offers no Rust API.

pub mod archive;
mod drivers;
mod install;
mod request;
mod runtime;

pub use self::{
    drivers::{
        AgentCommand, Question, Reader, TurnOutcome,
        acp::client as acp,
        claude::Permissions,
        servers::{Server, probe},
    },
    install::{Installed, Installer, Objects, TOOLS},
    request::{Purpose, Request},
};
