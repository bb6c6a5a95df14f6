//! A driver knows how one kind of agent is started, and how what it prints becomes events.
//!
//! [`AgentCommand`] and [`Reader`] choose among the drivers `claude`, `codex` and `acp`. Any other agent is read as plain text.

pub(crate) mod acp;
pub(crate) mod claude;
mod codex;
mod format;
mod input;
mod json;
mod launch;
mod reader;
pub(crate) mod servers;
mod skills;
mod tool_calls;
mod turn;

pub use self::{
    launch::AgentCommand,
    reader::Reader,
    turn::{Question, TurnOutcome},
};
