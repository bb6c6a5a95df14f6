//! Drives any agent that speaks the Agent Client Protocol (ACP).
//!
//! The client runs inside the sandbox, beside the agent, and prints what happens as lines of JSON. So a hostile agent
//! can flood or confuse only a process that is under the run's own limits, and the host reads it like any other agent.

pub mod client;
mod host;
mod line;
mod reporter;

pub(super) use self::host::{launch, read};
