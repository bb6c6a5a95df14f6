//! Any agent that speaks the Agent Client Protocol.
//!
//! The client runs inside the sandbox, beside the agent, and prints what happens as lines of JSON. So a hostile agent
//! can flood or confuse only a process that is under the run's own limits, and the host reads it like any other agent.

pub mod client;
mod narrator;

use rondo_core::event::Event;
use rondo_sandbox::{PROGRAM, Spec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::State;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Session(String),
    Message(String),
    ToolCall {
        id: String,
        tool: String,
        input: String,
    },
    ToolResult {
        id: String,
        output: String,
        failed: bool,
    },
    Notice(String),
    /// With the failure, if there was one.
    End(Option<String>),
}

pub(super) fn launch(spec: Spec, command: &str, conversation: Option<&str>) -> Spec {
    // A stop reaches the client first, so that it can cancel the turn and the agent can save its session.
    let spec = Spec { ends_its_children: true, ..spec }.arg(PROGRAM).arg(client::COMMAND).arg("--").arg(command);
    conversation.into_iter().fold(spec, Spec::arg)
}

pub(super) fn read(line: Value, state: &mut State) {
    match serde_json::from_value(line) {
        Ok(Line::Session(id)) => state.begin(&id.into()),
        Ok(Line::Message(words)) => state.say(&words),
        Ok(Line::ToolCall { id, tool, input }) => state.call_tool(&id, &tool, &input),
        Ok(Line::ToolResult { id, output, failed }) => state.end_tool(&id, &output, failed),
        Ok(Line::Notice(words)) => state.events.push(Event::notice(&words)),
        Ok(Line::End(failure)) => state.end(failure.as_deref()),
        Err(_) => {}
    }
}
