//! Holds what is to be written to the stdin of an agent that listens there while it works.

use std::collections::HashSet;

use rondo_core::{ids::MessageId, run::message::Message};
use serde_json::Value;

/// An agent that makes requests and reads no answers gets none beyond this many bytes.
const MOST_UNWRITTEN: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Input {
    /// Whole lines of JSON that are still to be written.
    pub(super) unwritten: String,
    /// Whether nothing more will be written. The agent exits only once its stdin has ended.
    pub(super) is_closed: bool,
    /// The prompt, for as long as the agent is not ready for it.
    pub(super) prompt: Option<String>,
    /// The agent's id for the turn, if a message must name it.
    pub(super) turn_id: Option<String>,
    sent: HashSet<MessageId>,
    /// The messages that have been sent, and that the agent has not taken yet.
    untaken: Vec<Message>,
}

impl Input {
    pub(super) fn write(&mut self, line: &Value) {
        if !self.is_closed && self.unwritten.len() < MOST_UNWRITTEN {
            self.unwritten += &format!("{line}\n");
        }
    }

    /// Writes the line that carries a message, unless that message has been sent before.
    pub(super) fn send(&mut self, message: Message, line: &Value) {
        if self.sent.insert(message.id) {
            self.write(line);
            self.untaken.push(message);
        }
    }

    pub(super) fn remove_sent(&mut self, id: &str) -> Option<Message> {
        let index = self.untaken.iter().position(|message| message.id.to_string() == id)?;
        Some(self.untaken.remove(index))
    }
}
